"""The preset, and forms that are derived from the recipe's parameters."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from magicgui import widgets
from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QGridLayout, QWidget

from ....core.features.attributes import count_attribute_columns
from ....core.grouping.cluster.linkage.metrics import METRICS, find_metric_error
from ....core.image.channels import ChannelKey
from ....core.pipeline.parameters import Channel, Parameter
from ....core.pipeline.presets import PRESETS
from ....core.pipeline.recipe import PARAMETERS, Recipe
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...document.source import Source
from ...jobs.notifications import run_command
from ...jobs.segmenter import STAGE_ROLES, Segmenter
from ..controls.inputs import (
    ValueComboBox,
    create_check_box,
    create_text_label,
    list_layer_options,
)
from ..controls.layout import WIDE_LABEL_WIDTH, create_form, create_row
from ..section import Section
from .image import change_source

_MAX_SLIDER_LEVEL = 0.5
_STAGE_TOOLTIPS = {
    "basins": "Show the small regions that classes and objects are made of.",
    "smoothed": "Show the image after smoothing, in grey.",
    "relief": "Show the strength of the boundaries.",
}


class PresetSection(Section):
    """Chooses a preset by what the user wants to find."""

    def __init__(self, documents: DocumentRegistry, segmenter: Segmenter) -> None:
        super().__init__(documents)
        self._presets = ValueComboBox(
            "What do you want to find? This picks all settings.",
            partial(segmenter.set_recipe, reset_count=True),
            "preset",
        )
        self._segmenter = segmenter
        self._nuclei = _create_field("nuclear_channel", PARAMETERS["nuclear_channel"])
        self._nuclei.native.setObjectName("nuclei_in")
        self._nuclei.changed.connect(self._on_nuclear_channel)
        self._form = create_form([("Nuclei in", self._nuclei.native)])
        self.add_widgets(create_form([("Find", self._presets)], label_width=0), self._form)
        self.observe(Change.RECIPE | Change.SOURCE, self._show_recipe)

    def _on_nuclear_channel(self, channel: ChannelKey | None) -> None:
        run_command(partial(self._segmenter.change_parameters, nuclear_channel=channel))

    def _show_recipe(self) -> None:
        source = self.document.source
        channel = self.document.recipe.nuclear_channel
        self._nuclei.show_channels(source, channel)
        has_choice = channel is not None or (
            source and source.channel_count > 1 and not source.is_rgb
        )
        is_used = self.document.recipe.uses_parameter("nuclear_channel")
        self._form.setVisible(bool(is_used and has_choice))
        current = self.document.model or self.document.recipe
        options: list[tuple[str, Any]] = [
            (f"{name}: {preset.job}", Recipe.preset(name).replace(nuclear_channel=channel))
            for name, preset in PRESETS.items()
        ]
        if all(current != recipe for _, recipe in options):
            options.append(("your model" if self.document.model else "your own settings", current))
        self._presets.set_options(options, current)


class RecipeForm(Section):
    """Edits the parameters of some stages. Those that have no effect are hidden."""

    def __init__(self, documents: DocumentRegistry, segmenter: Segmenter, *stages: str) -> None:
        super().__init__(documents)
        self._segmenter = segmenter
        self.fields = {
            name: _create_field(name, parameter)
            for name, parameter in PARAMETERS.items()
            if parameter.stage in stages and name != "channels"  # the Image step selects those
        }
        rows = ((PARAMETERS[name].label, field.native) for name, field in self.fields.items())
        self._form = create_form(rows, WIDE_LABEL_WIDTH)
        self.add_widgets(self._form)
        self.observe(Change.RECIPE | Change.SOURCE, self._show_recipe)
        for name, field in self.fields.items():
            field.changed.connect(partial(self._on_edited, name))

    def _show_recipe(self) -> None:
        recipe = self.document.recipe
        for name, field in self.fields.items():
            value = getattr(recipe, name)
            with field.changed.blocked():
                if isinstance(field, widgets.FloatSlider):
                    field.max = max(_MAX_SLIDER_LEVEL, value)
                if isinstance(field, _ChannelField):
                    field.show_channels(self.document.source, value)
                else:
                    field.value = 0 if value is None else value
            self._form.layout().setRowVisible(field.native, recipe.uses_parameter(name))

    def _on_edited(self, name: str, value: Any) -> None:
        parameter = PARAMETERS[name]
        is_unset = parameter.none_keyword and parameter.kind is not Channel and not value
        changes = {name: None if is_unset else value}
        if not run_command(partial(self._segmenter.change_parameters, **changes)):
            self._show_recipe()


class BasinsSection(Section):
    """The settings of the basins, their number, and the layers that show each stage."""

    def __init__(self, documents: DocumentRegistry, segmenter: Segmenter) -> None:
        super().__init__(documents)
        self._basin_count = create_text_label()
        self._user_basins = ValueComboBox(
            "Group the regions of a Labels layer instead of basins.",
            partial(change_source, documents, "basins"),
        )
        self._check_boxes = {
            role: create_check_box(
                role, _STAGE_TOOLTIPS[role], partial(segmenter.set_stage_displayed, role)
            )
            for role in STAGE_ROLES
        }
        self.add_widgets(
            RecipeForm(documents, segmenter, "normalize", "smooth", "relief", "flood", "basins"),
            create_form([("Own basins", self._user_basins)], WIDE_LABEL_WIDTH),
            create_form([("Show", create_row(*self._check_boxes.values()))], label_width=0),
            self._basin_count,
        )
        self.observe(
            Change.LAYERS | Change.SOURCE | Change.RESULT | Change.DISPLAY, self._show_state
        )

    def _show_state(self) -> None:
        document = self.document
        options = [("none", None), *list_layer_options(self.documents.get_user_layers(Labels))]
        self._user_basins.set_options(options, document.source and document.source.basins)
        for role, check_box in self._check_boxes.items():
            check_box.setChecked(role in document.displayed_stages)
        segmentation = document.segmentation
        text = f"{segmentation.basin_count:,} basins" if segmentation else "No basins yet"
        self._basin_count.setText(text)


class GroupingSection(Section):
    """The grouping method and its settings. Metrics that are undefined here are disabled."""

    def __init__(self, documents: DocumentRegistry, segmenter: Segmenter) -> None:
        super().__init__(documents)
        self._form = RecipeForm(documents, segmenter, "group")
        self._error = create_text_label()
        self.add_widgets(self._form, self._error)
        self.observe(Change.RECIPE | Change.SOURCE, self._disable_undefined_metrics)

    def _disable_undefined_metrics(self) -> None:
        recipe = self.document.recipe
        source = self.document.source
        channel_count = source.channel_count if source else 3
        column_count = count_attribute_columns(recipe.attributes, channel_count)
        is_lab = bool(recipe.normalize and recipe.lab and source and source.is_rgb)
        is_signed = recipe.standardize == "z-score" or (is_lab and recipe.standardize != "range")
        errors = {metric: find_metric_error(metric, column_count, is_signed) for metric in METRICS}
        items = self._form.fields["metric"].native.model()
        for row, error in enumerate(errors.values()):
            items.item(row).setEnabled(not error)
            items.item(row).setData(error, Qt.ItemDataRole.ToolTipRole)
        error = errors[recipe.metric] if recipe.uses_parameter("metric") else None
        self._error.setText(error or "")
        self._error.setVisible(bool(error))


class _CheckListField:
    """Check boxes for a tuple of choices, with the interface of a magicgui widget."""

    def __init__(self, choices: Iterable[str], tooltip: str) -> None:
        self._check_boxes = [widgets.CheckBox(text=choice, tooltip=tooltip) for choice in choices]
        self._emitter = widgets.EmptyWidget()
        self.changed = self._emitter.changed
        self.native = QWidget()
        grid = QGridLayout(self.native)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, check_box in enumerate(self._check_boxes):
            grid.addWidget(check_box.native, *divmod(index, 2))
            check_box.changed.connect(self._emit_value)

    @property
    def value(self) -> tuple[str, ...]:
        return tuple(check_box.text for check_box in self._check_boxes if check_box.value)

    @value.setter
    def value(self, choices: tuple[str, ...]) -> None:
        for check_box in self._check_boxes:
            check_box.value = check_box.text in choices

    def _emit_value(self) -> None:
        self.changed.emit(self.value)


class _ChannelField:
    """A drop-down list of the selected channels, with the interface of a magicgui widget."""

    def __init__(self) -> None:
        self._emitter = widgets.EmptyWidget()
        self.changed = self._emitter.changed
        self.native = ValueComboBox("", self.changed.emit)

    def show_channels(self, source: Source | None, value: ChannelKey | None) -> None:
        names = source.channel_names if source else ()
        options: list[tuple[str, ChannelKey | None]] = [("auto", None), ("mean of all", "mean")]
        for index in range(source.channel_count if source else 0):
            options.append((names[index] if names else f"channel {index + 1}", index))
        if all(value != key for _, key in options):
            options.append((str(value), value))
        self.native.set_options(options, value)


def _create_field(name: str, parameter: Parameter) -> Any:
    low = 0 if parameter.none_keyword else parameter.limits[0]
    high = parameter.limits[1]
    field: Any
    if parameter.kind is tuple:
        field = _CheckListField(parameter.choices, parameter.help)
    elif parameter.kind is str:
        field = widgets.ComboBox(choices=list(parameter.choices))
        policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        field.native.setSizeAdjustPolicy(policy)
    elif parameter.kind is bool:
        field = widgets.CheckBox()
    elif name == "level":
        field = widgets.FloatSlider(min=low, max=_MAX_SLIDER_LEVEL, step=0.001)
        field.native.findChild(QDoubleSpinBox).setDecimals(3)
    elif parameter.kind is Channel:
        field = _ChannelField()
    else:  # magicgui's integer box cannot show a word for None
        is_integer = parameter.kind is int
        field = widgets.FloatSpinBox(min=low, max=high, step=1 if is_integer else 0.001)
        field.native.setDecimals(0 if is_integer else 3)
        field.native.setSingleStep(1 if is_integer else 0.01 if high <= 1 else 0.1)
        field.native.setSpecialValueText(parameter.none_keyword or "")
        field.native.setKeyboardTracking(False)  # no run for each typed digit
    field.native.setToolTip(parameter.help)
    field.native.setObjectName(name)
    return field
