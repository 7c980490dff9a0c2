from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real lab files and benchmark scenes beside the checkout, where there is one."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return folder
