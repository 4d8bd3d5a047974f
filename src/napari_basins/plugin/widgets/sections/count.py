"""The count slider, and what the run reports."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel, QSpinBox

from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...jobs.segmenter import STYLES, Segmenter
from ..controls.inputs import ValueComboBox, create_button, create_text_label
from ..controls.layout import create_form, create_row
from ..controls.slider import CountSlider
from ..section import Section

_ARROW_WIDTH = 26  # pixels


class CountSection(Section):
    """Chooses the number of classes or objects, and how they are drawn."""

    def __init__(self, documents: DocumentRegistry, segmenter: Segmenter) -> None:
        super().__init__(documents)
        self._segmenter = segmenter
        self._candidates: list[int] = []
        self._slider = CountSlider()
        self._slider.setObjectName("count")
        self._slider.setToolTip("Drag to change the number of classes or objects.")
        self._slider.valueChanged.connect(self._on_slider_moved)
        self._slider.sliderReleased.connect(self._on_slider_moved)
        self._spin_box = QSpinBox(keyboardTracking=False)
        self._spin_box.setToolTip("Type any count, also one beyond the end of the slider.")
        self._spin_box.valueChanged.connect(self._on_count_typed)
        self._previous = create_button(
            "◀", "Go to the previous count that is worth a look.", self._go_back, "previous"
        )
        self._next = create_button(
            "▶", "Go to the next count that is worth a look.", self._go_forward, "next"
        )
        self._previous.setFixedWidth(_ARROW_WIDTH)
        self._next.setFixedWidth(_ARROW_WIDTH)
        self._suggestion = QLabel(objectName="suggestion")
        self._style = ValueComboBox("How the preview is drawn.", segmenter.set_style, "style")
        self._notes = create_text_label(name="notes")
        self.add_widgets(
            create_form([("Count", self._slider)]),
            create_row(self._suggestion, self._previous, self._spin_box, self._next, stretch=0),
            create_form([("Show", self._style)]),
            self._notes,
        )
        self.observe(Change.RESULT | Change.DISPLAY, self._show_result)
        self.observe(Change.COUNT, self._show_count)

    def _show_result(self) -> None:
        result = self.document.result
        self.setEnabled(result is not None)
        self._style.set_options(((style, style) for style in STYLES), self.document.style)
        notes = result.notes if result else ()
        self._notes.setText("\n".join(notes))
        self._notes.setVisible(bool(notes))
        self._suggestion.setText(f"Suggested: {result.suggested:,}" if result else "")
        if result:
            rule = result.recipe.assessment
            minima = result.curve.local_minima(rule) if rule in result.curve.values else []
            self._candidates = sorted({*minima, result.suggested})
            self._slider.setEnabled(len(result.counts) > 1)
            with QSignalBlocker(self._slider), QSignalBlocker(self._spin_box):
                self._slider.setRange(result.counts[0], int(result.curve.counts[-1]))
                self._spin_box.setRange(result.counts[0], result.counts[-1])
            self._show_count()
        else:
            with QSignalBlocker(self._slider), QSignalBlocker(self._spin_box):
                self._slider.setRange(0, 0)
                self._spin_box.setRange(0, 0)

    def _show_count(self) -> None:
        if self.document.result:
            count = self.document.count
            with QSignalBlocker(self._slider), QSignalBlocker(self._spin_box):
                self._slider.setMaximum(max(self._slider.maximum(), count))
                self._slider.setValue(count)
                self._spin_box.setValue(count)
            self._previous.setEnabled(self._candidates[0] < count)
            self._next.setEnabled(self._candidates[-1] > count)

    def _on_slider_moved(self) -> None:
        self._segmenter.set_count(self._slider.value(), self._slider.isSliderDown())

    def _on_count_typed(self, count: int) -> None:
        self._segmenter.set_count(count)

    def _go_back(self) -> None:
        self._segmenter.set_count(max(c for c in self._candidates if c < self.document.count))

    def _go_forward(self) -> None:
        self._segmenter.set_count(min(c for c in self._candidates if c > self.document.count))
