"""The plots that explain the suggested count."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from napari.components import ViewerModel

from ....core.grouping.base import SUGGESTED_HEIGHT, Grouping
from ....core.pipeline.result import Result
from ....io.export.figures import draw_curve, draw_dendrogram, draw_legend, draw_score, save_curve
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...jobs.runner import Job, JobRunner
from ...jobs.segmenter import Segmenter
from ..controls.dialogs import ask_save_path
from ..controls.inputs import ValueComboBox, create_button, create_check_box
from ..controls.layout import create_form, create_row
from ..controls.plot import Plot
from ..section import Section

_MAX_LEAVES = 24
_MAX_LINEAR_COUNT = 64
_HEIGHT_RANGE = 100  # the factor above and below the suggested height that is plotted


class ScoreCurve(NamedTuple):
    """One score against ground truth, for some counts. It is kept in `Document.extensions`."""

    grouping: Grouping
    name: str
    counts: list[int]
    values: list[float]


class CurveSection(Section):
    """Plots what the suggestion is made from; F, F', Q and the tree are one choice away."""

    def __init__(
        self,
        viewer: ViewerModel,
        documents: DocumentRegistry,
        segmenter: Segmenter,
        runner: JobRunner,
    ) -> None:
        super().__init__(documents)
        self._segmenter = segmenter
        self._runner = runner
        self._user_kind: str | None = None
        self.plot = Plot(viewer, runner, "Click or drag to choose the count.")
        self.plot.picked.connect(self._on_picked)
        self._kind = ValueComboBox("What is plotted.", self._on_kind_chosen, "plot_kind")
        self._log = create_check_box(
            "log", "Plot the true values on a log axis.", lambda _: self._show_plot()
        )
        self._export = create_button(
            "Export…", "Export F, F' and Q as PNG, SVG or CSV.", self._ask_to_export
        )
        options = create_row(self._kind, self._log, self._export, stretch=0)
        self._options = create_form([("Plot", options)])
        self.add_widgets(self.plot, self._options)
        self.observe(Change.RESULT | Change.DISPLAY, self._show_plot)
        self.observe(Change.COUNT, self._move_cursor)

    def export_curve(self, path: Path) -> None:
        """Write F, F' and Q in the format that the suffix of `path` names."""
        curve = self.document.require_result()[0].curve
        save = partial(save_curve, curve, path, self.document.count, self._log.isChecked())
        self._runner.submit(Job(save))

    def _show_plot(self) -> None:
        result = self.document.result
        self.setEnabled(result is not None)
        has_choice = result is None or len(result.counts) > 1  # taught classes have one count
        self.plot.setVisible(has_choice)
        self._options.setVisible(has_choice)
        if result is None:
            self._kind.set_options([], None)
            self.plot.show_message("Press Run to see the suggested count.")
            return
        scores = self.document.extensions.get(ScoreCurve)
        scores = scores if scores and scores.grouping is result.grouping else None
        options = _list_plot_kinds(result)
        kinds = [kind for _, kind in options]
        kind = self._user_kind if self._user_kind in kinds else "curve" if scores else kinds[0]
        self._kind.set_options(options, kind)
        self._log.setVisible(kind == "curve")
        self._export.setVisible(kind == "curve")
        if kind == "curve":
            self.plot.show_figure(partial(_draw_curve, result, self._log.isChecked(), scores))
        elif kind == "tree":
            self.plot.show_figure(partial(_draw_tree, result), cursor_axis=1)
        else:
            self.plot.show_figure(partial(_draw_criterion, result))
        self._move_cursor()

    def _move_cursor(self) -> None:
        result = self.document.result
        count = self.document.count
        if result and self._kind.value == "tree" and (tree := result.grouping.hierarchy):
            self.plot.move_cursor(tree.heights[count : count + 2].mean())
        else:
            self.plot.move_cursor(count)

    def _on_kind_chosen(self, kind: str) -> None:
        self._user_kind = None if self._kind.currentIndex() == 0 else kind
        self.document.extensions.pop(ScoreCurve, None)
        self._show_plot()

    def _on_picked(self, value: float, is_dragging: bool) -> None:
        result = self.document.result
        if result and self._kind.value == "tree" and (tree := result.grouping.hierarchy):
            value = int((tree.heights[1 : _MAX_LEAVES + 1] > value).sum())
        self._segmenter.set_count(round(value), is_dragging)

    def _ask_to_export(self) -> None:
        filters = "Picture (*.png);;Drawing (*.svg);;Table (*.csv)"
        proposed = self.document.directory / "curve"
        if path := ask_save_path(self, "Export the curve", proposed, filters):
            self.export_curve(path)


def _list_plot_kinds(result: Result) -> list[tuple[str, str]]:
    """Return the text and key of each available plot; the first explains the suggestion."""
    grouping = result.grouping
    rule = result.recipe.assessment
    kinds = [("F, F' and Q", "curve")]
    if grouping.hierarchy and len(grouping.counts) > 1:
        is_by_height = rule == "gap" or (rule == "method" and grouping.suggested is not None)
        kinds.insert(0 if is_by_height else 1, ("strength of each split", "criterion"))
        kinds.append(("tree", "tree"))
    elif grouping.measures:
        kinds.insert(0 if rule == "method" else 1, ("cost of each count", "criterion"))
    return kinds


def _draw_curve(result: Result, is_log: bool, scores: ScoreCurve | None, axes: Axes) -> None:
    draw_curve(axes, result.curve, is_log)
    if scores:
        draw_score(axes, scores.name, scores.counts, scores.values)
    draw_legend(axes)


def _draw_tree(result: Result, axes: Axes) -> None:
    if tree := result.grouping.hierarchy:
        draw_dendrogram(axes, tree, min(int(result.curve.counts[-1]), _MAX_LEAVES))


def _draw_criterion(result: Result, axes: Axes) -> None:
    """Plot the height of the split that makes each count, or else the method's own measure."""
    grouping = result.grouping
    counts = result.curve.counts
    counts = counts[counts > 0]
    format_number = FuncFormatter(lambda value, _: f"{value:g}")
    if tree := grouping.hierarchy:
        values = tree.heights[counts].astype(float)
        axes.set_ylabel("split strength")
        if grouping.suggested is not None:
            bounds = SUGGESTED_HEIGHT / _HEIGHT_RANGE, SUGGESTED_HEIGHT * _HEIGHT_RANGE
            values = values.clip(*bounds)
            axes.set_yscale("log")
            axes.yaxis.set(major_formatter=format_number, minor_formatter=NullFormatter())
            axes.axhline(SUGGESTED_HEIGHT, color="C2", ls="--", lw=1, label="threshold")
    else:
        values = next(iter(grouping.measures.values()))[counts - grouping.counts[0]]
        axes.set_ylabel("cost")
    values = np.where(np.isfinite(values), values, np.nan)
    is_suggested = counts == result.suggested
    axes.plot(counts, values, color="C0", lw=1.3)
    axes.plot(counts[is_suggested], values[is_suggested], "o", c="C1", ms=5, label="suggested")
    if len(counts) and counts[-1] > _MAX_LINEAR_COUNT:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=format_number, minor_formatter=NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("count")
    draw_legend(axes)
