"""Draws usage and waits over time as SVG. Jobs are gathered in bins, so any number is readable."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count, cycle
from math import ceil, log
from xml.etree.ElementTree import Element, SubElement, tostring

from batchyard.sim.results import Result, spell_seconds

Series = Sequence[float | None]
"""A value for each bin, or `None` where no job fell in it."""

_MOST_BINS = 160
_LEFT, _WIDTH, _RIGHT = 64, 900, 28
_PANEL_HEIGHT, _PANEL_GAP, _LINE_HEIGHT = 170, 62, 20
# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_SHORT_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)
_ROUND_STEPS = (
    *_SHORT_STEPS,
    *(_MINUTE * each for each in (1, 2, 5, 10, 30)),
    *(_HOUR * each for each in (1, 2, 3, 6, 12)),
)
_WAIT_MARKS = (0.01, 0.1, 1, 10, _MINUTE, 10 * _MINUTE, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY)


def draw(results: Mapping[str, Result]) -> str:
    periods = [result.period() for result in results.values() if result.finished] or [(0.0, 0.0)]
    origin = min(first for first, _ in periods)
    span = max(last for _, last in periods) - origin
    step = _round_up(span / _MOST_BINS)
    bins = max(ceil(span / step), 1)
    chart = _Chart(list(results), step * bins)
    usage = [_usage(result, origin, step, bins) for result in results.values()]
    marks = {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}
    chart.add_panel(f"Processors in use, in each {spell_seconds(step)}", usage, marks, float)
    waits = [_waits(result, origin, step, bins) for result in results.values()]
    marks = _wait_marks(max(max(each, default=0.0) for binned in waits for each in binned))
    floor = min(marks)

    def scale(wait: float) -> float:
        return log(max(wait / floor, 1))

    means = [[sum(each) / len(each) if each else None for each in binned] for binned in waits]
    longest = [[max(each, default=None) for each in binned] for binned in waits]
    whose = f"of the jobs submitted in each {spell_seconds(step)} (logarithmic)"
    chart.add_panel(f"Mean wait {whose}", means, marks, scale)
    chart.add_panel(f"Longest wait {whose}", longest, marks, scale)
    return chart.finish()


class _Chart:
    """Panels one above the other, on the same axis of time."""

    def __init__(self, labels: list[str], span: float) -> None:
        self._span = span
        self._root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-size": "13"})
        self._root.set("font-family", "sans-serif")
        self._add("rect", width="100%", height="100%", fill="white")
        self._top = 4.0
        for label, colour in zip(labels, cycle(_COLOURS)):
            self._top += _LINE_HEIGHT
            self._add("rect", x=_LEFT, y=self._top - 6, width=22, height=3, fill=colour)
            self._add("text", label, x=_LEFT + 30, y=self._top)
        self._top += 2 * _LINE_HEIGHT

    def add_panel(
        self,
        title: str,
        series: Sequence[Series],
        marks: dict[float, str],
        scale: Callable[[float], float],
    ) -> None:
        top, bottom, highest = self._top, self._top + _PANEL_HEIGHT, scale(max(marks))

        def height(value: float) -> float:
            return round(bottom - _PANEL_HEIGHT * scale(value) / highest, 1)

        self._add("text", title, x=_LEFT, y=top - 10, font_weight="bold")
        for value, name in marks.items():
            self._add("path", d=f"M{_LEFT} {height(value)}h{_WIDTH}", stroke="#ddd")
            self._add("text", name, x=_LEFT - 8, y=height(value) + 4, text_anchor="end")
        interval = _round_up(self._span / 10)
        for number in range(int(self._span / interval) + 1):
            x = round(_LEFT + _WIDTH * number * interval / self._span, 1)
            self._add("path", d=f"M{x} {top}V{bottom}", stroke="#ddd")
            self._add(
                "text", spell_seconds(number * interval), x=x, y=bottom + 18, text_anchor="middle"
            )
        for values, colour in zip(series, cycle(_COLOURS)):
            stairs = _stairs([None if value is None else height(value) for value in values])
            self._add("path", d=stairs, fill="none", stroke=colour, stroke_width=1.5, opacity=0.85)
        self._top = bottom + _PANEL_GAP

    def finish(self) -> str:
        caption, middle = "Time since the first submission", _LEFT + _WIDTH / 2
        self._add("text", caption, x=middle, y=self._top - _LINE_HEIGHT, text_anchor="middle")
        width, height = f"{_LEFT + _WIDTH + _RIGHT}", f"{self._top:.0f}"
        self._root.attrib |= {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
        return tostring(self._root, encoding="unicode") + "\n"

    def _add(self, tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(self._root, tag, named).text = text


def _stairs(heights: Series) -> str:
    moves, width, is_joined = [], _WIDTH / len(heights), False
    for position, height in enumerate(heights):
        if height is not None:
            left = _LEFT + position * width
            moves.append(f"{'L' if is_joined else 'M'}{left:.1f} {height}H{left + width:.1f}")
        is_joined = height is not None
    return "".join(moves)


def _usage(result: Result, origin: float, step: float, bins: int) -> Series:
    used = [0.0] * bins
    for since, until, processors in result.busy:
        low, high = max((since - origin) / step, 0), (until - origin) / step
        for position in range(int(low), min(ceil(high), bins)):
            used[position] += (min(high, position + 1) - max(low, position)) * processors
    return [each / (result.processors or 1) for each in used]


def _waits(result: Result, origin: float, step: float, bins: int) -> list[list[float]]:
    binned: list[list[float]] = [[] for _ in range(bins)]
    for job in result.finished:
        binned[min(int((job.ready - origin) / step), bins - 1)].append(job.wait)
    return binned


def _wait_marks(longest: float) -> dict[float, str]:
    """Seven at most, up to the first that is over the longest wait."""
    marks = [*_WAIT_MARKS, *(3 * 10**power * _DAY for power in range(1, 12))]
    last = max(next(number for number, mark in enumerate(marks) if mark >= longest), 2)
    shown = marks[max(last - 6, 0) : last + 1]
    return {mark: "≤" * (mark == shown[0]) + spell_seconds(mark) for mark in shown}


def _round_up(seconds: float) -> float:
    for step in _ROUND_STEPS:
        if step >= seconds:
            return step
    days = (digit * 10.0**power for power in count() for digit in (1, 2, 5))
    return next(each * _DAY for each in days if each * _DAY >= seconds)
