"""Teaching classes with strokes."""

from functools import partial
from typing import Any

from qtpy.QtCore import QTimer

from ....core.pipeline.recipe import PARAMETERS
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...editing.seeding import SeedCommands
from ...teaching.classes import ClassTeacher, get_teaching_state
from ..controls.inputs import ValueComboBox, create_button, create_check_box, create_text_label
from ..controls.layout import create_form, create_row
from ..section import Section

_FEATURE_TEXTS = {"basic": "colour and texture", "dinov2": "DINOv2 (slower, stronger)"}
_UPDATE_DELAY = 100  # milliseconds; listing the classes reads all strokes


class TeachingSection(Section):
    """Chooses the class to paint, and what the classifier learns from."""

    def __init__(
        self, documents: DocumentRegistry, teacher: ClassTeacher, seeds: SeedCommands
    ) -> None:
        super().__init__(documents)
        self._teacher = teacher
        self._classes = ValueComboBox("The class that you paint.", teacher.paint_class, "class")
        add = create_button(
            "Add class", "Paint a few strokes on one more class.", self._add_class, "add_class"
        )
        clear = create_button(
            "Clear", "Erase this image's strokes.", partial(seeds.clear_seeds, "alike")
        )
        self._features = ValueComboBox(
            PARAMETERS["features"].help, teacher.set_features, "teaching_features"
        )
        self._live = create_check_box(
            "live", "Show the taught classes, after each stroke.", teacher.set_live, "live"
        )
        self._uncertainty = create_check_box(
            "least sure",
            "Light up where another stroke would help most.",
            teacher.set_shows_uncertainty,
            "uncertainty",
        )
        self._other_images = create_check_box(
            "all images",
            "Also learn from the strokes on the other open images.",
            teacher.set_uses_other_images,
            "other_images",
        )
        self._hint = create_text_label(name="teaching_hint")
        self.add_widgets(
            create_form(
                [
                    ("Paint", create_row(self._classes, add, clear, stretch=0)),
                    ("Features", self._features),
                ]
            ),
            create_row(self._live, self._uncertainty, self._other_images),
            self._hint,
        )
        self._timer = QTimer(self, singleShot=True, interval=_UPDATE_DELAY)
        self._timer.timeout.connect(self._show_classes)
        self.observe(Change.SEEDS | Change.RECIPE | Change.DISPLAY, self._show_state)

    def showEvent(self, event: Any) -> None:
        self._show_classes()

    def _add_class(self) -> None:
        self._teacher.paint_class()
        self._show_classes()

    def _show_state(self) -> None:
        document = self.document
        state = get_teaching_state(document)
        options = [
            (_FEATURE_TEXTS.get(name, name), name) for name in PARAMETERS["features"].choices
        ]
        self._features.set_options(options, state.features or document.recipe.features)
        self._live.setChecked(state.is_live)
        self._uncertainty.setChecked(self._teacher.shows_uncertainty)
        self._other_images.setChecked(self._teacher.uses_other_images)
        self._other_images.setEnabled(self._teacher.has_other_images(document))
        if self.isVisible():
            self._timer.start()

    def _show_classes(self) -> None:
        document = self.document
        classes = self._teacher.list_classes()
        is_painting = document.seeds is not None and document.seed_mode == "alike"
        current = document.seeds.selected_label if document.seeds is not None and is_painting else 0
        labels = sorted({*classes, current} - {0})
        self._classes.set_options(((f"class {label}", label) for label in labels), current)
        self._hint.setText("Press Add class and paint on it, for two classes or more.")
        self._hint.setVisible(len(classes) < 2)
