"""The small charts of a `load`: how high their bars are, and what they say in words."""

from collections.abc import Callable

from attrs import frozen

from chainsched.operations import Data
from chainsched.web.formats import duration

FIGURES = {"runs": "Runs", "failures": "Failures", "duration": "Duration", "waited": "Waiting time"}
COUNTS = ("runs", "failures")
LOWEST = 3
"""In percent. One failure must show beside a thousand."""


@frozen
class Bar:
    start: str
    text: str
    height: float


@frozen
class Chart:
    figure: str
    title: str
    headline: str
    bars: list[Bar]

    @property
    def peak(self) -> Bar:
        return max(self.bars, key=lambda bar: bar.height)


def charts_of(load: Data) -> list[Chart]:
    return [_chart(load["points"], figure) for figure in FIGURES]


def _chart(points: list[Data], figure: str) -> Chart:
    write: Callable[[float], str] = "{:,}".format if figure in COUNTS else duration
    values, runs = [it[figure] for it in points], sum(it["runs"] for it in points)
    if figure in COUNTS:
        headline = write(sum(values))
    else:
        total = sum((it[figure] or 0) * it["runs"] for it in points)
        headline = f"{write(total / runs)} on average" if runs else "No runs"
    peak = max(filter(None, values), default=1)
    bars = [
        Bar(
            point["start"],
            "no runs" if value is None else write(value),
            round(max(100 * value / peak, LOWEST), 1) if value else 0,
        )
        for point, value in zip(points, values, strict=True)
    ]
    return Chart(figure, FIGURES[figure], headline, bars)
