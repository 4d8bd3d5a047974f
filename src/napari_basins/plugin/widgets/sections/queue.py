"""The controls for annotating a directory image by image."""

import os
from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QPushButton, QWidget

from ....batch.naming import generate_numbered_names
from ...queue.commands import BACK_KEY, DONE_KEY, SKIP_KEY, QueueCommands
from ...session import Session
from ..controls.dialogs import ask_directory
from ..controls.inputs import ValueComboBox, create_button, create_text_label
from ..controls.layout import Collapsible, Column, create_row

ANNOTATION_DIRECTORY_NAME = "annotations"

_STATUS_MARKS = {"pending": "○", "done": "✓", "skipped": "–"}
# The layout, whether the labels are objects, and the name of the directory.
_EXPORT_FORMATS = {
    "Cellpose": ("cellpose", True, "cellpose"),
    "StarDist": ("stardist", True, "stardist"),
    "nnU-Net, classes": ("nnunet", False, "Dataset501_Classes"),
    "nnU-Net, objects": ("nnunet", True, "Dataset502_Objects"),
}


def create_queue_button(session: Session, parent: QWidget) -> QPushButton:
    """Return the button that opens a directory as a queue."""
    commands = session.get_service(QueueCommands)

    def open_directory() -> None:
        start = session.documents.active.directory
        if not (image_directory := ask_directory(parent, "The folder of images", start)):
            return
        directory: Path | None = image_directory / ANNOTATION_DIRECTORY_NAME
        if not os.access(image_directory, os.W_OK):
            directory = ask_directory(parent, "A folder for the annotations", Path.home())
        if directory:
            commands.open_directory(image_directory, directory)

    tooltip = "Correct a folder image by image, with the current settings, or resume one."
    return create_button("Annotate folder…", tooltip, open_directory, "open_queue")


class QueueSection(Column):
    """The position in the queue and its commands. It is hidden while no queue is open."""

    def __init__(self, session: Session, expand_steps: Callable[..., None]) -> None:
        super().__init__()
        self._expand_steps = expand_steps
        self._commands = commands = session.get_service(QueueCommands)
        self._images = ValueComboBox("Go to an image.", commands.go_to_image, "queue_image")
        self._status = create_text_label(name="queue_status")
        self._format = ValueComboBox("The tool that is to be trained.", name="queue_format")
        self._format.set_options(_EXPORT_FORMATS.items(), _EXPORT_FORMATS["Cellpose"])
        # fmt: off
        close, back, skip, done, self._refit, export = (create_button(*button) for button in (
            ("Close", "Save, and stop here. The folder resumes when you open it again.",
             commands.close_queue, "queue_close"),
            (f"Back ({BACK_KEY})", "Show the previous image. Your edits are kept.",
             commands.go_back, "queue_back"),
            (f"Skip ({SKIP_KEY})", "Leave this image out of the training set.",
             commands.skip_image, "queue_skip"),
            (f"Done ({DONE_KEY})", "Save these labels, and show the next image.",
             commands.finish_image, "queue_done"),
            ("Learn from done images", "Segment the other images more like those you corrected.",
             commands.refit_model, "queue_refit"),
            ("Export…", "Write the done images and their masks.", self._export, "queue_export"),
        ))
        # fmt: on
        self.add_widgets(
            create_row(self._images, close, stretch=0),
            create_row(back, skip, done),
            self._status,
            Collapsible(
                "Training set",
                "Use the images that are done.",
                self._refit,
                create_row(self._format, export, stretch=0),
            ),
        )
        commands.changed.connect(self._show_queue)
        commands.opened.connect(self._expand_correction)
        self._show_queue()

    def _expand_correction(self) -> None:
        self._expand_steps("Correct")

    def _show_queue(self) -> None:
        commands = self._commands
        queue = commands.queue
        if queue is None:
            self.hide()
            return
        if self.parentWidget():  # without a parent it would become a window
            self.show()
        options = (
            (f"{_STATUS_MARKS[queue.get_status(index)]} {index + 1}. {name}", index)
            for index, name in enumerate(queue.names)
        )
        self._images.set_options(options, commands.index)
        counts = queue.count_statuses()
        text = f"{counts['done']} done, {counts['skipped']} skipped, {counts['pending']} left."
        self._status.setText(f"{text} {'Segmenting…' if commands.is_busy else commands.error}")
        self._refit.setVisible(commands.recipe.method_spec.is_trainable)

    def _export(self) -> None:
        layout, has_objects, name = self._format.value
        queue = self._commands.queue
        # Not among the images, where the exported copies would join the queue.
        start = queue.inputs[0].path.parent.parent if queue else Path()
        if parent := ask_directory(self, "Where to create the training set", start):
            directories = map(parent.joinpath, generate_numbered_names(name))
            directory = next(path for path in directories if not path.exists())
            self._commands.export_images(directory, layout, has_objects)
