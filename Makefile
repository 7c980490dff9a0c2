# Every target does its own set-up: system libraries, the virtual environment and the packages.

PYTHON ?= $(shell tools/find-python)
NEWEST_PYTHON ?= 3.13
OLDEST_PYTHON ?= 3.11
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-versions lint docs bench system

# Open napari with the sample restored; without a display, save a screenshot of that window.
run: $(INSTALLED)
ifeq ($(shell uname)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
	xvfb-run -a -s "-screen 0 1600x1000x24" \
		$(BIN)/napari-mosaic view --restore --screenshot build/napari-mosaic.png
else
	$(BIN)/napari-mosaic view --restore
endif

test: lint docs
	$(BIN)/pytest -n 2 $(TESTS)

# Not part of CI: the newest Python and packages, and the oldest that pyproject.toml allows.
test-versions: $(INSTALLED)
	tools/test-with $(NEWEST_PYTHON) highest $(TESTS)
	tools/test-with $(OLDEST_PYTHON) lowest-direct $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate napari.yaml --imports

# The manual and the API reference as a site: open build/manual/index.html. A warning fails it.
docs: $(INSTALLED)
	rm -rf build/manual
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/manual
	cp build/manual/README.html build/manual/index.html

# All cases rewrite the table in docs/performance.md; `make bench CASES="name ..."` only prints.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(CASES)

system:
	@tools/install-system-packages "$(PYTHON)"

$(BIN)/pip: | system
	$(PYTHON) -m venv .venv

# An editable install copies the manifest, so a change to it needs a new install too.
$(INSTALLED): pyproject.toml napari.yaml | $(BIN)/pip system
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[qt,dev]"
	touch $@
