"""Aids for organs and lesions: slice interpolation, and an intensity range."""

from functools import partial

from napari.components import ViewerModel
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QDoubleSpinBox

from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...editing.commands import AnnotationCommands
from ...editing.interpolation import fill_between_slices
from ...editing.seeding import SeedCommands
from ...jobs.runner import JobRunner
from ..controls.inputs import create_button, create_check_box
from ..controls.layout import create_row
from ..section import Section

_MAX_INTENSITY = 1e9
_MIN_INTEGER_SPAN = 100  # contrast limits that are further apart are shown without decimals


class InterpolationSection(Section):
    """Visible only for a volume."""

    def __init__(
        self, viewer: ViewerModel, commands: AnnotationCommands, runner: JobRunner
    ) -> None:
        super().__init__(commands.documents)
        self._commands = commands
        self._button = create_button(
            "Fill between slices",
            "Interpolate every label between the slices that you painted, along the slice slider.",
            partial(fill_between_slices, viewer, commands, runner),
            "fill_between_slices",
        )
        self.add_widgets(self._button)
        self.observe(Change.SOURCE | Change.ANNOTATION, self._update_visibility)

    def _update_visibility(self) -> None:
        owner = self._commands.annotation or self.document.source
        self.setHidden(not (owner and "Z" in owner.axes))


class IntensityRangeSection(Section):
    """Limits the brush and the seeds to a range of values. Visible only for one channel."""

    def __init__(self, documents: DocumentRegistry, seeds: SeedCommands) -> None:
        super().__init__(documents)
        self._seeds = seeds
        tooltip = "The Brush and the seeds label only pixels in this range; for CT, in HU."
        self._is_enabled = create_check_box("only values", tooltip, self._enable, "limit_intensity")
        self._limits = [
            QDoubleSpinBox(objectName=name, toolTip=tooltip, keyboardTracking=False)
            for name in ("min_intensity", "max_intensity")
        ]
        for spin_box in self._limits:
            spin_box.setRange(-_MAX_INTENSITY, _MAX_INTENSITY)
            spin_box.setMinimumWidth(1)
            spin_box.valueChanged.connect(self._store_range)
        self.add_widgets(create_row(self._is_enabled, *self._limits))
        self.observe(Change.SOURCE | Change.DISPLAY, self._show_range)

    def _enable(self, is_enabled: bool) -> None:
        low, high = self.document.require_source().image.contrast_limits
        self._seeds.set_intensity_range((low, high) if is_enabled else None)

    def _store_range(self) -> None:
        low, high = sorted(spin_box.value() for spin_box in self._limits)
        self._seeds.set_intensity_range((low, high))

    def _show_range(self) -> None:
        source = self.document.source
        limits = self.document.intensity_range
        self.setHidden(not (limits or (source and source.channel_count == 1)))
        self._is_enabled.setChecked(limits is not None)
        for index, spin_box in enumerate(self._limits):
            spin_box.setVisible(limits is not None)
            if limits and source:
                low, high = source.image.contrast_limits
                with QSignalBlocker(spin_box):
                    spin_box.setDecimals(0 if high - low > _MIN_INTEGER_SPAN else 3)
                    spin_box.setValue(limits[index])
