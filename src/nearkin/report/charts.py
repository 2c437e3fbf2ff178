"""The report's charts, each as the address of an SVG image that holds its own data."""

import base64
import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearkin.predict.results import Evaluation

_BLUE, _ORANGE = "#1f63ad", "#c8570b"
_COVERAGE_POINTS = 200
_FEWEST_COVERED = 20  # the accuracy of fewer rows is noise that would set the chart's range


def score_against_k(evaluation: Evaluation) -> str:
    sizes, (mean, error), k = evaluation.sizes, evaluation.curve, evaluation.settings.k
    axes = _axes("k", "Balanced accuracy" if evaluation.balanced else "Accuracy")
    band = (mean - error).clip(0), (mean + error).clip(None, 1)
    axes.fill_between(sizes, *band, color=_BLUE, alpha=0.16, lw=0, label="± 1 standard error")
    axes.plot(sizes, mean, color=_BLUE)
    axes.plot(
        sizes[sizes == k],
        mean[sizes == k],
        "o",
        color=_ORANGE,
        clip_on=False,
        label=f"k = {k}, in use",
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _address(axes)


def accuracy_against_coverage(evaluation: Evaluation) -> str:
    shares, covered, accuracy = evaluation.coverage()
    axes = _axes("Rows answered, the surest first", "Accuracy on those rows")
    start = min(_FEWEST_COVERED / len(evaluation.truth), 1)
    drawn = np.unique(np.searchsorted(covered, np.linspace(start, 1, _COVERAGE_POINTS)))
    axes.plot(covered[drawn], accuracy[drawn], color=_BLUE)
    marked = {}
    for least, marker in (0.9, "^"), (0.75, "s"), (0.6, "D"), (0, "o"):
        marked[int((shares >= least).sum()) - 1] = least, marker
    marked.pop(-1, None)
    for place, (least, marker) in marked.items():
        name = f"--min-share {least}" if least else "every row"
        axes.plot(covered[place], accuracy[place], marker, color=_ORANGE, clip_on=False, label=name)
    axes.set_xlim(0, 1.03)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _address(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure((5.4, 3.5), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _address(axes: Axes) -> str:
    axes.legend(frameon=False)
    if axes.get_ylim()[1] > 1.005:
        axes.set_ylim(top=1.005)
    image = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": "nearkin"}):  # the same data gives the same page
        figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
