"""Running each case in a process of its own, so that its peak memory is its own."""

import importlib
import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import CASES, Case, Row

HERE = Path(__file__).parent
CASE_SECONDS = 300
SAMPLE_SECONDS = 0.1
# Sections in the table's order; any other comes before the last two.
FIRST = ("References", "Python")
LAST = ("Command line", "Recordings and campaigns", "Widgets")


@dataclass(frozen=True)
class Outcome:
    case: Case
    rows: list[Row]
    megabytes: float


def all_cases() -> list[Case]:
    for module in pkgutil.iter_modules([str(HERE)]):
        if module.name not in ("__main__", "runner"):
            importlib.import_module(f"benchmarks.{module.name}")
    sections = [*FIRST, None, *LAST]

    def place(case: Case) -> tuple[int, bool]:
        section = case.section if case.section in sections else None
        # The module that a section is named after opens it.
        return sections.index(section), case.module != case.section.lower()

    return sorted(CASES, key=place)


def run_apart(case: Case, folder: Path) -> Outcome:
    """Raises CalledProcessError, with the case's output, if it fails or hangs."""
    command = [sys.executable, "-m", "benchmarks.runner", case.name, str(folder)]
    if case.display and shutil.which("xvfb-run"):
        command = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24", *command]
    log, result = folder / "log.txt", folder / "rows.pickle"
    result.unlink(missing_ok=True)
    with log.open("wb") as output:
        process = psutil.Popen(command, cwd=HERE.parent, stdout=output, stderr=output)
        sampled = _watch(process)
    if process.returncode or not result.exists():
        raise subprocess.CalledProcessError(process.returncode, case.name, log.read_text())
    rows, own = pickle.loads(result.read_bytes())
    return Outcome(case, rows, max(own, sampled) / 1e6)


def _watch(process: psutil.Popen) -> int:
    """Wait for the process; give the most memory that any `napari-mosaic` under it held.

    That counts a campaign's workers together, and leaves out the making of inputs and Xvfb.
    """
    peak, deadline = 0, time.monotonic() + CASE_SECONDS
    while process.poll() is None:
        try:
            children = process.children(recursive=True)
            if time.monotonic() > deadline:
                for member in (*children, process):
                    member.kill()
            for child in children:
                if child.name() == "napari-mosaic":
                    family = (child, *child.children(recursive=True))
                    peak = max(peak, sum(_peak(member) for member in family))
        except (psutil.Error, OSError):
            pass  # One of them has just ended.
        time.sleep(SAMPLE_SECONDS)
    return peak


def _peak(process: psutil.Process) -> int:
    """The peak resident bytes so far on Linux, which records it; elsewhere the present ones."""
    if psutil.LINUX:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                return int(line.split()[1]) * 1024
    return process.memory_info().rss


def _run_here(name: str, folder: Path) -> None:
    [case] = (case for case in all_cases() if case.name == name)
    rows = case.rows(folder)
    (folder / "rows.pickle").write_bytes(pickle.dumps((rows, _peak(psutil.Process(os.getpid())))))


if __name__ == "__main__":
    _run_here(sys.argv[1], Path(sys.argv[2]))
