"""Opening, recovering and exporting."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QWidget

from ....io.loading import resolve_recipe_or_model
from ....io.recipes import save_recipe
from ....io.workspace.archive import is_workspace, read_workspace_name
from ...contributions.reader import read_layers
from ...contributions.writer import save_labels
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...document.script import generate_script
from ...jobs.notifications import show_info
from ...jobs.runner import Job
from ...layers.geometry import GEOMETRY_ATTRIBUTES
from ...layers.metadata import ORIENTATION_KEY, get_base_name
from ...persistence.saving import WorkspaceSaver
from ...session import Session
from ..controls.dialogs import ask_directory, ask_open_path, ask_save_path
from ..controls.inputs import create_button, create_text_label
from ..controls.layout import create_form, create_row
from ..section import Section

_NAME_WIDTH = 170  # pixels
_LABEL_FILTERS = [
    "TIFF (*.tif)",
    "NIfTI (*.nii.gz *.nii)",
    "3D Slicer segmentation (*.seg.nrrd)",
    "NRRD (*.nrrd)",
    "OME-Zarr (*.ome.zarr)",
    "ImageJ ROIs (*.zip)",
]


def open_file(session: Session, parent: QWidget) -> None:
    """Ask for an image or a workspace, and add it to the viewer."""
    title = "Open an image or a workspace"
    directory = session.documents.active.directory
    if not (path := ask_open_path(parent, title, "All files (*)", directory)):
        return
    if is_workspace(path):
        session.restorer.open_workspace(path)
        return

    def add_layers(layers: list[tuple[object, dict[str, object], str]]) -> None:
        for data, settings, kind in layers:
            getattr(session.viewer, f"add_{kind}")(data, **settings)

    session.segmenter.runner.submit(Job(partial(read_layers, str(path)), add_layers))


def save_workspace(session: Session, parent: QWidget) -> None:
    """Ask for a path, and save the active document there."""
    document = session.documents.active
    name = get_base_name(document.source.image) if document.source else "labels"
    proposed = document.path or document.directory / name
    if path := ask_save_path(parent, "Save the workspace", proposed, "Workspace (*.basins)"):
        session.saver.save_document(document, path)


class RecoverySection(Section):
    """Offers unsaved work back. It is hidden while there is none."""

    def __init__(self, documents: DocumentRegistry, saver: WorkspaceSaver) -> None:
        super().__init__(documents)
        self._saver = saver
        self._path = Path()
        self._text = create_text_label(name="recovery")
        restore = create_button("Restore", "Open this work.", self._restore, "restore")
        discard = create_button("Discard", "Delete this work for good.", self._discard, "discard")
        self._row = create_row(self._text, restore, discard, stretch=0)
        self.add_widgets(self._row)
        saver.recovery_changed.connect(self._show_newest)
        self._show_newest()

    def _show_newest(self) -> None:
        paths = self._saver.list_recoverable()
        self._row.setVisible(bool(paths))
        if paths:
            self._path = paths[0]
            saved_time = time.strftime("%d %b, %H:%M", time.localtime(self._path.stat().st_mtime))
            name = ""
            with suppress(OSError, ValueError):  # Restore reports the cause
                name = read_workspace_name(self._path)
            name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _NAME_WIDTH)
            self._text.setText(f"Unsaved, {saved_time}\n{name}")

    def _restore(self) -> None:
        self._saver.recover_autosave(self._path)

    def _discard(self) -> None:
        self._saver.discard_autosave(self._path)


class ExportSection(Section):
    """Writes the labels, and applies or stores the model and the recipe."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.documents)
        self._session = session
        self._status = create_text_label(name="save_status")
        load_model = partial(self._load_method, "Load a model", "Model (*.basins-model *.basins)")
        load_recipe = partial(self._load_method, "Load a recipe", "Recipe (*.toml)")
        apply_to_whole_image = partial(session.segmenter.call_after_run, self._apply_to_whole_image)
        # fmt: off
        rows: dict[str, list[tuple[str, str, Callable[[], object], str]]] = {
            "Labels": [
                ("Export labels…", "Write the labels with the image's geometry.",
                 self._export_labels, "export_labels")],
            "Apply to": [
                ("Whole image", "Label all frames at full resolution, like the preview.",
                 apply_to_whole_image, "apply_whole"),
                ("Folder…", "Write labels and tables for a folder of images, like the preview.",
                 self._apply_to_directory, "apply_folder")],
            "Model": [
                ("Export…", "Write the settings and all that was fitted, merged and named.",
                 self._export_model, "export_model"),
                ("Load…", "Segment with a saved model.", load_model, "load_model")],
            "Settings": [
                ("Export…", "Write all settings as a recipe, which is a text file.",
                 self._export_recipe, "export_recipe"),
                ("Load…", "Use the settings of a recipe.", load_recipe, "load_recipe"),
                ("Python", "Copy code that repeats this run.", self._copy_script, "copy_python")],
        }
        # fmt: on
        form = create_form(
            (title, create_row(*(create_button(*button) for button in buttons)))
            for title, buttons in rows.items()
        )
        self.add_widgets(self._status, form)
        changes = Change.SAVED | Change.LABELS | Change.SEEDS | Change.LAYERS | Change.THRESHOLDS
        self.observe(changes, self._show_status)

    def export_labels(self, path: Path) -> None:
        """Write all frames of the annotation in the background."""
        layer = self._session.commands.require_annotation(may_create=False).layer
        names = (*GEOMETRY_ATTRIBUTES, "features", "colormap")
        settings = {name: getattr(layer, name) for name in names}
        copy = Labels(layer.data.copy(), metadata=dict(layer.metadata), visible=False, **settings)
        job = Job(partial(save_labels, str(path), copy), lambda _: show_info(f"Saved {path.name}."))
        self._session.saver.runner.submit(job)

    def _show_status(self) -> None:
        document = self.document
        text = "Save keeps all labels, seeds and settings in one workspace."
        if document.path:
            text = (
                "There are unsaved changes." if document.is_modified else "All changes are saved."
            )
        self._status.setText(text)

    def _ask_save_path(self, title: str, name: str, filters: str) -> Path | None:
        return ask_save_path(self, title, self.document.directory / name, filters)

    def _export_labels(self) -> None:
        layer = self._session.commands.require_annotation(may_create=False).layer
        is_medical = ORIENTATION_KEY in layer.metadata
        filters = sorted(_LABEL_FILTERS, key=lambda text: is_medical and "NIfTI" not in text)
        if path := self._ask_save_path("Export the labels", layer.name, ";;".join(filters)):
            if path.is_dir():  # the dialog asks only before it replaces a file
                raise FileExistsError(f"{path.name} exists. Choose another name.")
            self.export_labels(path)

    def _apply_to_whole_image(self) -> None:
        batch = self._session.batch
        if not batch.needs_output_file():
            batch.apply_to_whole_image()
        elif path := self._ask_save_path("Write the labels", "labels", "OME-Zarr (*.ome.zarr)"):
            if path.exists():
                raise FileExistsError(f"{path.name} exists. Choose another name.")
            batch.apply_to_whole_image(path)

    def _apply_to_directory(self) -> None:
        self.document.require_result()
        input_directory = ask_directory(self, "The folder of images", self.document.directory)
        if input_directory is None:
            return
        if output_directory := ask_directory(self, "A folder for the results", input_directory):
            self._session.batch.apply_to_directory(input_directory, output_directory)

    def _export_model(self) -> None:
        self.document.require_result()
        if path := self._ask_save_path("Export the model", "model", "Model (*.basins-model)"):
            self._session.batch.save_model(path)

    def _load_method(self, title: str, filters: str) -> None:
        if path := ask_open_path(self, title, filters, self.document.directory):
            self._session.segmenter.set_recipe(resolve_recipe_or_model(path), reset_count=True)

    def _export_recipe(self) -> None:
        if path := self._ask_save_path("Export the recipe", "recipe", "Recipe (*.toml)"):
            save_recipe(self.document.export_recipe(), path)

    def _copy_script(self) -> None:
        script = generate_script(self.document, self._session.viewer.dims.point)
        QApplication.clipboard().setText(script)
        show_info("Copied. Paste it into napari's console or a script.")
