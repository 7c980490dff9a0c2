import pytest
from qtpy.QtCore import QSettings


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory):
    """Each test starts with no remembered values, and never sees the user's own."""
    folder = str(tmp_path_factory.mktemp("settings"))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
