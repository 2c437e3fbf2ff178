"""Where a chart's marks go. `parts.html` draws them as SVG, in which the only text is ours.

Places are percentages of the plotting area, so a chart takes any width and its text keeps its size.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.predict.results import Scores

MOST_DOTS = 2_000
_MOST_STEPS = 5
_FENCE = 2  # widths of the middle nine tenths of the values: any further would flatten the rest


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    @classmethod
    def over(
        cls, title: str, low: float, high: float, *, percent: bool = False, least_step: float = 0
    ) -> Self:
        """The shortest axis with round ends that covers a range."""
        if high - low <= 1e-9 * abs(high):
            low = high - (abs(high) / 10 or 1)
            low, high = (0, 1) if percent and low < 0 else (low, high)
        rough = max((high - low) / _MOST_STEPS, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough * 0.999)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        spell = (lambda value: f"{100 * value:.6g}%") if percent else _speller(step)
        ticks = [(each * step, spell(each * step)) for each in range(first, last + 1)]
        return cls(title, first * step, last * step, ticks)

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        """Values beyond either end are put at that end."""
        return (100 * (np.asarray(values) - self.low) / (self.high - self.low)).clip(0, 100)


class Chart(NamedTuple):
    across: Axis
    up: Axis
    marks: list[tuple[str, Any, list[tuple[float, float]]]]  # a shape, its style, and its places

    def add(self, shape: str, style: Any, across: ArrayLike, up: ArrayLike) -> Self:
        """A "line" or an "area" of one style, or "dots" with a style each."""
        places = self.across.place(across).round(1), (100 - self.up.place(up)).round(1)
        self.marks.append(
            (shape, style, list(zip(*(each.tolist() for each in places), strict=True)))
        )
        return self


def _speller(step: float) -> Callable[[float], str]:
    unit, suffix = (1e6, "M") if 2e5 <= step < 1e9 else (1e3, "k") if 1e3 <= step < 1e9 else (1, "")
    return lambda value: f"{value / unit:.12g}{suffix}" if value else "0"


def number(value: float) -> str:
    """A quantity to four digits, or to all those before the point."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e13 else f"{value:.4g}"


def usual_range(values: NDArray[Any]) -> tuple[float, float]:
    """From the lowest value to the highest, but for any that lie very far from the rest."""
    low, high = np.quantile(values, [0.05, 0.95])
    reach = _FENCE * (high - low) or np.inf
    usual = values[(low - reach <= values) & (values <= high + reach)]
    return float(usual.min()), float(usual.max())


def sample(count: int) -> NDArray[np.int64]:
    """Places of the rows to draw, shuffled so that their order hides none more than others."""
    return np.random.default_rng(0).choice(count, min(count, MOST_DOTS), replace=False)


def score_against_k(scores: Scores, measure: str, *, percent: bool) -> Chart:
    sizes, (mean, error) = scores.sizes, np.nan_to_num(scores.curve)
    low = (mean - error).clip(0 if percent else None)
    high = (mean + error).clip(None, 1)
    across = Axis.over("Neighbours, k", 0, sizes.max(), least_step=1)
    chart = Chart(across, Axis.over(measure, low.min(), high.max(), percent=percent), [])
    chart.add("area", "band", np.r_[sizes, sizes[::-1]], np.r_[low, high[::-1]])
    in_use = sizes == scores.settings.k
    return chart.add("line", "curve", sizes, mean).add("dots", ["c1"], sizes[in_use], mean[in_use])
