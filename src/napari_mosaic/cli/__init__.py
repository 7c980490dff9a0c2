"""The `napari-mosaic` command.

Each command imports the numerical code inside its function, so that `--help` answers at once.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from napari_mosaic.batch.failures import describe
from napari_mosaic.cli.output import complain
from napari_mosaic.cli.restore import restore
from napari_mosaic.cli.results import report, reproduce, view
from napari_mosaic.cli.simulate import simulate
from napari_mosaic.cli.watch import watch
from napari_mosaic.model.errors import MosaicError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (restore, watch, simulate, view, report, reproduce):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("napari-mosaic", version("napari-mosaic"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Restore mosaic active imaging: one image from many laser shots."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and give its exit status."""
    try:
        # Only the inputs of `restore` are patterns, and it expands them on every system.
        app(arguments, prog_name="napari-mosaic", windows_expand_args=False)
    except SystemExit as stop:
        return int(stop.code or 0)
    except (MosaicError, OSError, MemoryError) as error:
        complain(describe(error))
        return 1
    return 0


def main() -> None:
    # The cores go to whole mosaics; BLAS's own threads would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba and scipy makes many objects and no garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run()
    # Spares the interpreter a last collection over all of numba's objects.
    gc.freeze()
    sys.exit(status)
