"""The outcomes as a Markdown table, and its place in the documentation."""

import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.runner import Outcome

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = ("Case", "Time", "× scikit-image", "× `paper-2014`", "Peak memory", "Target")


@dataclass
class Table:
    outcomes: list[Outcome]

    def seconds(self, name: str) -> float | None:
        return next((o.rows[0].seconds for o in self.outcomes if o.case.name == name), None)

    def targets(self, outcome: Outcome, row: Row) -> Iterator[tuple[str, bool]]:
        """Each target of a row in words, and whether it is met."""
        case = outcome.case
        if row.at_most and not case.relative_to:
            yield f"≤ {duration(row.at_most)}", row.seconds <= row.at_most
        elif row.at_most and (base := self.seconds(case.relative_to)):
            [name] = (o.rows[0].label for o in self.outcomes if o.case.name == case.relative_to)
            ratio = row.seconds / base
            words = f"≤ {row.at_most:g} × {name} (is {ratio:.1f})"
            if row.at_most < 0.5:
                words = f"≥ {1 / row.at_most:g} × as fast as {name} (is {1 / ratio:.3g})"
            yield words, ratio <= row.at_most
        if case.megabytes:
            yield f"≤ {case.megabytes:,.0f} MB", outcome.megabytes <= case.megabytes

    def missed(self) -> list[str]:
        return [
            f"{row.label}: {target}"
            for outcome in self.outcomes
            for row in outcome.rows
            for target, met in self.targets(outcome, row)
            if not met
        ]

    def cells(self, outcome: Outcome, row: Row) -> list[str]:
        references = (self.seconds("skimage_tv"), self.seconds("paper_2014"))
        verdicts = (
            f"{target}: {'met' if met else '**missed**'}"
            for target, met in self.targets(outcome, row)
        )
        return [
            row.label + (f" ({row.note})" if row.note else ""),
            duration(row.seconds),
            *(_figure(row.seconds / base) if base else "" for base in references),
            f"{outcome.megabytes:,.0f} MB",
            "; ".join(verdicts),
        ]

    def markdown(self) -> str:
        lines = [_line(HEADER), _line(["---", *["--:"] * 4, "---"])]
        for section, outcomes in groupby(self.outcomes, lambda outcome: outcome.case.section):
            lines.append(_line([f"**{section}**", *[""] * (len(HEADER) - 1)]))
            lines += [_line(self.cells(o, row)) for o in outcomes for row in o.rows]
        standard, limit = self.seconds("standard_tv"), self.seconds("memory_pass")
        if standard and limit:
            lines += [
                "",
                f"The standard case with `tv` takes {standard / limit:.0f} times the limit.",
            ]
        return "\n".join(lines)

    def publish(self) -> None:
        """Replace what stands between the page's two markers."""
        text = f"Measured on {date.today()}: {_machine()}.\n\n{self.markdown()}"
        page = PAGE.read_text("utf-8")
        before, _, after = re.split(r"(?<=<!-- table -->\n)(.*)(?=<!-- end -->)", page, flags=re.S)
        PAGE.write_text(f"{before}{text}\n{after}", "utf-8")


def duration(seconds: float) -> str:
    return f"{_figure(seconds * 1000)} ms" if seconds < 1 else f"{_figure(seconds)} s"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _line(cells) -> str:
    return f"| {' | '.join(cells)} |"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor()
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {system}"
