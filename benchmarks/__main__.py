"""Run the benchmarks. A run of every case rewrites the table in docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.runner import all_cases, run_apart
from benchmarks.table import PAGE, Table, duration


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="cases or modules; by default, all")
    parser.add_argument("--list", action="store_true", help="list the cases")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    options = parser.parse_args()
    cases = all_cases()
    if options.list:
        for case in cases:
            print(f"{case.module:14}{case.name:22}{case.label}")
        return 0
    if unknown := set(options.names) - {name for c in cases for name in (c.name, c.module)}:
        parser.error(f"no such case or module: {', '.join(sorted(unknown))}; see --list")
    if options.names:
        wanted = {c.name for c in cases if {c.name, c.module} & set(options.names)}
        wanted |= {c.relative_to for c in cases if c.name in wanted}
        cases = [case for case in cases if case.name in wanted]

    table, failed, start = Table([]), [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="napari-mosaic-bench-") as folder:
        for case in cases:
            began = time.monotonic()
            print(f"{case.name:24}", end="", file=sys.stderr, flush=True)
            try:
                table.outcomes.append(run_apart(case, Path(folder)))
                print(f"ran in {time.monotonic() - began:.0f} s", file=sys.stderr)
            except subprocess.CalledProcessError as error:
                failed.append(case.name)
                print(f"FAILED\n{error.output}", file=sys.stderr)
    print(f"\n{table.markdown()}\n\nAll took {duration(time.monotonic() - start)}.")
    for target in table.missed():
        print(f"Missed: {target}")
    if failed:
        print(f"Failed: {', '.join(failed)}")
    elif not options.names:
        table.publish()
        print(f"Wrote the table to {PAGE}")
    return int(bool(failed or (options.check and table.missed())))


sys.exit(main())
