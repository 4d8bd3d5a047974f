"""The curve and the dendrogram, on matplotlib axes and as files."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from ...core.evaluation.assessment import Curve
from ...core.grouping.base import Hierarchy
from ..atomic import PathLike, atomic_write
from .tables import save_table

_MAX_MARKED_MINIMA = 8
_MAX_LINEAR_RANGE = 64  # a wider range of counts gets a logarithmic axis
_HEADROOM = 1.05  # the dendrogram's upper limit, relative to its highest merge


def draw_curve(axes: Axes, curve: Curve, log: bool = False) -> None:
    """Plot each function with its minima: scaled to 0..1, or with `log` on a logarithmic axis."""
    for name, values in curve.values.items():
        plotted = values if log else (values - values.min()) / (np.ptp(values) or 1)
        # F' is usually proportional to F, so a solid line would hide it after scaling.
        (line,) = axes.plot(
            curve.counts, plotted, "--" if name == "F'" else "-", lw=1.3, label=name
        )
        is_minimum = np.isin(curve.counts, curve.local_minima(name)[:_MAX_MARKED_MINIMA])
        is_best = curve.counts == curve.best(name)
        axes.plot(
            curve.counts[is_minimum], plotted[is_minimum], "o", ms=4, mfc="none", c=line.get_color()
        )
        axes.plot(curve.counts[is_best], plotted[is_best], "o", ms=5, c=line.get_color())
    if log and any((values > 0).any() for values in curve.values.values()):
        axes.set_yscale("log")
    if curve.counts[-1] - curve.counts[0] > _MAX_LINEAR_RANGE:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="count", ylabel="lower is better")


def draw_score(axes: Axes, name: str, counts: list[int], values: list[float]) -> None:
    """Plot a score against ground truth, scaled to at most 1, and mark its best value."""
    best_index = (np.argmin if name == "variation of information" else np.argmax)(values)
    short_name = "VI" if name == "variation of information" else name
    plotted = np.divide(values, max(*values, 1))
    label = f"{short_name} {values[best_index]:.2f}"
    axes.plot(counts, plotted, "*-", lw=2, ms=9, markevery=[int(best_index)], label=label)


def draw_legend(axes: Axes) -> None:
    """Draw the legend in one row above the plot."""
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False, borderpad=0,
        borderaxespad=0.2, handlelength=1.4, columnspacing=1, handletextpad=0.4,
    )  # fmt: skip


def draw_dendrogram(axes: Axes, hierarchy: Hierarchy, leaf_count: int) -> None:
    """Plot the top `leaf_count` clusters of a hierarchy, each named by its label."""
    order = [0]
    for label in range(1, leaf_count + 1):
        order.insert(order.index(hierarchy.parents[label]) + 1, label)
    heights = hierarchy.heights[: leaf_count + 1]
    max_height = _HEADROOM * heights[np.isfinite(heights)].max(initial=0) or 1
    x = np.argsort(order).astype(float)
    y = np.zeros(leaf_count + 1)
    for label in range(leaf_count, 0, -1):
        parent = hierarchy.parents[label]
        height = min(heights[label], max_height)
        if parent:
            vertices = (
                [x[parent], x[parent], x[label], x[label]],
                [y[parent], height, height, y[label]],
            )
            x[parent] = (x[parent] + x[label]) / 2
            y[parent] = height
        else:
            vertices = [x[label], x[label]], [y[label], height]
        axes.plot(*vertices, c="C0", lw=1.2)
    axes.set_xticks(range(1, leaf_count + 1), map(str, order[1:]), fontsize=6)
    axes.set(xlabel="label", ylabel="dissimilarity", ylim=(0, max_height))


def save_curve(curve: Curve, path: PathLike, count: int | None = None, log: bool = False) -> None:
    """Save the curve as a table (.csv), or as a plot (.png, .svg) in which `count` is marked."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".csv"):
        raise ValueError(f"Save the curve as .png, .svg or .csv, not {Path(path).name!r}.")
    if suffix == ".csv":
        save_table({"count": curve.counts, **curve.values}, path)
        return
    with atomic_write(path) as temporary_path:
        figure = Figure((5, 3.2), dpi=150, layout="constrained")
        axes = figure.add_subplot()
        draw_curve(axes, curve, log)
        draw_legend(axes)
        if count is not None:
            axes.axvline(count, c="0.4", lw=1)
        figure.savefig(temporary_path)
