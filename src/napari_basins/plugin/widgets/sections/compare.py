"""Scores against ground truth."""

from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QWidget

from ....core.evaluation.scores import SCORES, GroundTruth, compare
from ....core.pipeline.count_selection import sample_counts
from ....core.runtime.progress import report_progress
from ...document.document import Change, Document
from ...document.registry import DocumentRegistry
from ...jobs.runner import Job, JobRunner
from ...layers.geometry import get_level_data
from ..controls.inputs import ValueComboBox, create_button, list_layer_options
from ..controls.layout import create_form, create_row
from ..section import Section
from .curve import ScoreCurve

_MAX_SCORED_COUNTS = 32


class CompareSection(Section):
    """Scores one Labels layer against another, or every count against it."""

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry, runner: JobRunner) -> None:
        super().__init__(documents)
        self._viewer = viewer
        self._runner = runner
        self._labels = ValueComboBox("The labels to score.")
        self._truth = ValueComboBox("The labels that are known to be right.")
        self._score = ValueComboBox("The score to plot against the count.")
        self._score.set_options(((name, name) for name in SCORES), "covering")
        self._is_masked = QCheckBox("only where it is labelled")
        self._is_masked.setToolTip("Leave out the pixels that are 0 in the truth.")
        self._values = {name: QLabel(objectName=name) for name in SCORES}
        scores = QWidget()
        grid = QGridLayout(scores)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(16)
        for index, (name, value) in enumerate(self._values.items()):
            label = QLabel("VI" if name == "variation of information" else name, toolTip=name)
            grid.addWidget(create_row(label, value, stretch=0), *divmod(index, 2))
        plot = create_button(
            "Plot by count", "Add this score to the curve.", self._plot_score, "plot_score"
        )
        self.add_widgets(
            create_form([("Labels", self._labels), ("Truth", self._truth), ("", self._is_masked)]),
            create_button("Compare", "Compute all scores.", self._compare_layers, "compare"),
            scores,
            create_row(self._score, plot, stretch=0),
        )
        self.observe(Change.LAYERS | Change.RESULT, self._show_layers)

    def _show_layers(self) -> None:
        user_layers = self.documents.get_user_layers(Labels)
        layers = [layer for layer in self._viewer.layers if isinstance(layer, Labels)]
        truth = self._truth.value
        truth = truth if truth in user_layers else next(iter(user_layers), None)
        others = [layer for layer in reversed(layers) if layer is not truth]
        labels = self._labels.value if self._labels.value in others else next(iter(others), None)
        self._truth.set_options(list_layer_options(user_layers), truth)
        self._labels.set_options(list_layer_options(layers), labels)

    def _compare_layers(self) -> None:
        if self._labels.value is None or self._truth.value is None:
            raise ValueError("Choose two Labels layers.")
        labels, truth = (
            np.squeeze(np.array(get_level_data(choice.value)))
            for choice in (self._labels, self._truth)
        )
        mask = truth > 0 if self._is_masked.isChecked() else None
        self._runner.submit(Job(partial(compare, labels, truth, mask=mask), self._show_scores))

    def _show_scores(self, scores: dict[str, float]) -> None:
        for name, value in scores.items():
            self._values[name].setText(f"{value:.3f}")

    def _plot_score(self) -> None:
        result, region = self.document.require_result()
        if self._truth.value is None:
            raise ValueError("Choose the layer with the true labels.")
        name = self._score.value
        truth = region.read_labels(self._truth.value).reshape(result.basins.shape)
        mask = truth > 0 if self._is_masked.isChecked() else None
        first_count, last_count = result.curve.counts[[0, -1]].tolist()
        counts = sample_counts(max(first_count, 1), last_count, _MAX_SCORED_COUNTS)
        counts = sorted({*counts, result.suggested})

        def compute_curve() -> ScoreCurve:
            ground_truth = GroundTruth(truth, truth.shape, mask)
            values: list[float] = []
            for count in counts:
                report_progress("Scoring", len(values) / len(counts))
                values.append(ground_truth.compute_scores(result.labels(count), [name])[name])
            return ScoreCurve(result.grouping, name, counts, values)

        self._runner.submit(Job(compute_curve, partial(_store_curve, self.document)))


def _store_curve(document: Document, curve: ScoreCurve) -> None:
    document.extensions[ScoreCurve] = curve
    document.notify(Change.DISPLAY)
