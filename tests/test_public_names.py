"""Every public name has a numpydoc docstring, and the package's examples give what they show."""

import doctest
import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString

import napari_mosaic as nm

PACKAGE = Path(nm.__file__).parent
MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)


@pytest.mark.parametrize("name", nm.__all__)
def test_a_public_name_has_a_numpydoc_docstring(name):
    public = getattr(nm, name)
    sections = NumpyDocString(inspect.cleandoc(public.__doc__ or ""))
    assert sections["Summary"]
    assert any(">>> " in line for line in sections["Examples"])
    if public is nm.MosaicError:
        return
    signature = inspect.signature(public)
    entries = sections["Parameters"] + sections["Attributes"]
    described = {name.strip(" *") for entry in entries for name in entry.name.split(",")}
    assert described == set(signature.parameters)
    assert all(entry.desc for entry in entries)
    if inspect.isfunction(public) and signature.return_annotation is not None:
        assert sections["Returns"] or sections["Yields"]


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Only what docs/api.md tells a reader to import.
    names = {"Path": Path, "np": np, "nm": nm} | {name: getattr(nm, name) for name in nm.__all__}
    runner, module = doctest.DocTestRunner(verbose=False), importlib.import_module(module)
    for examples in doctest.DocTestFinder().find(module, globs=names):
        # An example may also call the name that it documents.
        own = examples.name.removeprefix(f"{module.__name__}.").split(".")[0]
        examples.globs.setdefault(own, vars(module).get(own))
        runner.run(examples)
    assert runner.tries and not runner.failures
