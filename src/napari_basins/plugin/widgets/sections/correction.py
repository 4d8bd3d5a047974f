"""The annotation layer, the mouse tools, the seeds and the clean-up."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QSpinBox

from ....core.annotation import cleanup
from ....core.annotation.basin_map import MAX_BRUSH_SIZE
from ....core.annotation.editor import Edit, Editor
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...editing.commands import AcceptMode, AnnotationCommands
from ...editing.seeding import SeedCommands
from ...editing.toolbox import LOCK_KEY, NEW_LABEL_KEY, TOOLS, Toolbox
from ..controls.inputs import (
    ValueComboBox,
    create_button,
    create_check_box,
    create_text_label,
    list_layer_options,
)
from ..controls.layout import WIDE_LABEL_WIDTH, create_form, create_row
from ..section import Section

_NO_TOOL_HELP = "Choose a tool. Ctrl+Z undoes each step, and holding Space pans."
_TOOLS_PER_ROW = 3
_DEFAULT_ISLAND_SIZE = 20  # pixels


class AnnotationLayerSection(Section):
    """Chooses the Labels layer that the tools edit."""

    def __init__(self, commands: AnnotationCommands) -> None:
        super().__init__(commands.documents)
        self._layers = ValueComboBox(
            "The Labels layer that the tools edit.", commands.choose_layer, "annotation"
        )
        new = create_button("New", "Start an empty Labels layer.", commands.create_layer, "new")
        self.add_widgets(create_form([("Labels", create_row(self._layers, new, stretch=0))]))
        self.observe(Change.LAYERS | Change.ANNOTATION, self._show_layers)

    def _show_layers(self) -> None:
        layers = self.documents.get_user_layers(Labels)
        seed_layers = self.document.list_seed_layers("grow", "alike")
        options = list_layer_options(layer for layer in layers if layer not in seed_layers)
        self._layers.set_options([("none", None), *options], self.document.annotation)


class ToolSection(Section):
    """The mouse tools and their options."""

    def __init__(self, commands: AnnotationCommands, toolbox: Toolbox) -> None:
        super().__init__(commands.documents)
        self._toolbox = toolbox
        self._buttons = {
            name: create_button(
                f"{name} ({tool.key})", tool.help, partial(toolbox.toggle_tool, name), name.lower()
            )
            for name, tool in TOOLS.items()
        }
        buttons = list(self._buttons.values())
        for button in buttons:
            button.setCheckable(True)
        for start in range(0, len(buttons), _TOOLS_PER_ROW):
            self.add_widgets(create_row(*buttons[start : start + _TOOLS_PER_ROW]))
        new_label = create_button(
            f"New label ({NEW_LABEL_KEY})",
            "Select a label that is not in use.",
            commands.select_unused_label,
            "new_label",
        )
        lock = create_button(
            f"Lock ({LOCK_KEY})",
            "Lock or unlock the selected label against these tools.",
            commands.toggle_lock,
            "lock",
        )
        self._help = create_text_label(name="tool_help")
        self._help.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 4)
        self._brush_size = QSlider(Qt.Orientation.Horizontal, maximum=MAX_BRUSH_SIZE)
        self._brush_size.setToolTip("What the brush paints: from one basin to one whole object.")
        self._brush_size.valueChanged.connect(partial(setattr, toolbox.options, "brush_size"))
        self._slice_only = create_check_box(
            "this slice only",
            "Brush, Pick, Split and Detach change only the slice on screen.",
            partial(setattr, toolbox.options, "slice_only"),
            "slice_only",
        )
        brush_options = create_row(self._brush_size, self._slice_only, stretch=0)
        self.add_widgets(
            create_row(new_label, lock), self._help, create_form([("Brush", brush_options)])
        )
        toolbox.changed.connect(self._show_tool)
        self.observe(Change.SOURCE, self._show_tool)

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous() and self._toolbox.tool_name:
            self._toolbox.set_tool(None)  # or the mouse would keep editing with no visible cause

    def _show_tool(self) -> None:
        tool_name = self._toolbox.tool_name
        options = self._toolbox.options
        for name, button in self._buttons.items():
            button.setChecked(name == tool_name)
        text = TOOLS[tool_name].help if tool_name else _NO_TOOL_HELP
        if options.merge_target:
            text = f"Now click the label to merge into {options.merge_target}."
        self._help.setText(text)
        self._brush_size.setValue(options.brush_size)
        self._slice_only.setChecked(options.slice_only)
        source = self.document.source
        self._slice_only.setVisible(bool(source and "Z" in source.axes))


class SeedSection(Section):
    """A few dots that grow into objects."""

    def __init__(self, documents: DocumentRegistry, seeds: SeedCommands) -> None:
        super().__init__(documents)
        add = create_button(
            "Add object",
            "Put a dot on one more object, which grows.",
            seeds.start_painting,
            "add_seed",
        )
        background = create_button(
            "Background",
            "Paint seeds, with label 1, where objects must not grow.",
            partial(seeds.start_painting, is_background=True),
            "add_background_seed",
        )
        clear = create_button(
            "Clear", "Erase all seeds.", partial(seeds.clear_seeds, "grow"), "clear_seeds"
        )
        self.add_widgets(create_form([("Seeds", create_row(add, background, clear))]))


class CleanUpSection(Section):
    """Edits of all labels of the frame at once."""

    def __init__(self, commands: AnnotationCommands) -> None:
        super().__init__(commands.documents)
        self._commands = commands
        self._island_size = QSpinBox(minimum=2, maximum=10**7, suffix=" px")
        self._island_size.setValue(_DEFAULT_ISLAND_SIZE)
        self._island_size.setToolTip("Pieces with fewer pixels are islands.")
        # fmt: off
        edits: list[tuple[str, str, Callable[[], object]]] = [
            ("Fill holes", "Fill unlabelled pixels that one label encloses.",
             partial(commands.perform_edit, cleanup.fill_holes)),
            ("Clear border", "Erase objects that touch the image's border.",
             partial(commands.perform_edit, cleanup.clear_border)),
            ("Renumber", "Close gaps in the numbering. Named and locked labels keep their numbers.",
             commands.renumber_labels),
            ("Separate pieces", "Give each separate piece of the selected label its own label.",
             partial(commands.perform_edit, self._split_selected_label)),
            ("Remove islands", "Give small pieces their neighbour's label.",
             partial(commands.perform_edit, self._remove_islands)),
        ]
        # fmt: on
        buttons = [
            create_button(text, tooltip, command, f"cleanup_{text.lower().replace(' ', '_')}")
            for text, tooltip, command in edits
        ]
        self.add_widgets(
            create_row(*buttons[:2]),
            create_row(*buttons[2:4]),
            create_row(buttons[4], self._island_size),
        )

    def _split_selected_label(self, editor: Editor) -> Edit:
        label = int(self._commands.require_annotation().layer.selected_label)
        return cleanup.split_components(editor, label)

    def _remove_islands(self, editor: Editor) -> Edit:
        return cleanup.remove_islands(editor, self._island_size.value())


class AcceptModeSection(Section):
    """What Accept does where the annotation already has labels."""

    def __init__(self, commands: AnnotationCommands) -> None:
        super().__init__(commands.documents)
        mode = ValueComboBox(
            "What Accept does where there are labels already. Locked labels always stay.\n"
            "Pick and grown seeds never start a new layer.",
            partial(setattr, commands, "accept_mode"),
            "accept_mode",
        )
        mode.set_options(((option.value, option) for option in AcceptMode), commands.accept_mode)
        self.add_widgets(create_form([("If there are labels", mode)], WIDE_LABEL_WIDTH))
