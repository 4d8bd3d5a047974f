"""Saves documents: on request to the user's file, and after each edit to an autosave file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, Signal

from ...io.workspace.archive import Workspace
from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from ..jobs.notifications import run_command, show_info
from ..jobs.runner import Job, JobRunner
from .autosave import create_autosave_path, list_abandoned_autosaves
from .restoring import WorkspaceRestorer
from .snapshot import Deferred, snapshot_image_state, snapshot_workspace

AUTOSAVE_DELAY = 10_000  # milliseconds after an edit


@dataclass
class _AutosaveState:
    path: Path = field(default_factory=create_autosave_path)
    revision: int | None = 0  # that a file holds or will hold; None after a failed write

    def write_file(self, build_workspace: Deferred[Workspace]) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            build_workspace().save(self.path)
        except Exception:
            self.revision = None  # so that closing the image or the viewer tries again
            raise


class WorkspaceSaver(QObject):
    """All writes go through one runner, in order, and none is ever cancelled."""

    recovery_changed = Signal()

    def __init__(
        self, documents: DocumentRegistry, restorer: WorkspaceRestorer, runner: JobRunner
    ) -> None:
        super().__init__()
        self.runner = runner
        self._documents = documents
        self._restorer = restorer
        self._closed_autosaves: list[Path] = []
        self._timer = QTimer(self, singleShot=True, interval=AUTOSAVE_DELAY)
        self._timer.timeout.connect(self.autosave_documents)
        documents.changed.connect(self._schedule_autosave)
        documents.layer_closing.connect(self._on_layer_closing)

    def save_document(self, document: Document, path: Path) -> None:
        """Save in the background."""
        self.runner.submit(self._create_save_job(document, path))

    def save_document_now(
        self, document: Document, path: Path, extra_layers: Sequence[Layer] = ()
    ) -> None:
        """Save before returning, as napari expects of a writer."""
        job = self._create_save_job(document, path, extra_layers)
        self.runner.wait_for_jobs()
        job.on_done(job.compute())

    def mark_saved(self, document: Document) -> None:
        """Record that other files hold all work of `document`, and delete its autosave."""
        document.saved_revision = document.revision
        document.notify(Change.SAVED)
        path = self._get_autosave_state(document).path
        self.runner.submit(Job(partial(path.unlink, missing_ok=True)))

    def autosave_documents(self) -> None:
        """Autosave each document whose work is in no file yet."""
        self._timer.stop()
        for document in self._documents:
            run_command(self._autosave_document, document)

    def finish_writing(self) -> None:
        """Autosave, and block until everything is on disk."""
        self.autosave_documents()
        self.runner.wait_for_jobs()

    def list_recoverable(self) -> list[Path]:
        """Return the autosaves of closed images and of earlier processes, the newest first."""
        closed = [path for path in reversed(self._closed_autosaves) if path.exists()]
        return list(dict.fromkeys([*closed, *list_abandoned_autosaves()]))

    def recover_autosave(self, path: Path) -> None:
        """Open an autosave as a modified document, which takes over the file."""
        document = self._restorer.open_workspace(path)
        document.path = None
        document.mark_modified(Change.SAVED)
        state = self._get_autosave_state(document)
        state.revision = document.revision
        path.replace(state.path).touch()
        self.recovery_changed.emit()

    def discard_autosave(self, path: Path) -> None:
        """Delete an autosave."""
        path.unlink(missing_ok=True)
        self.recovery_changed.emit()

    def _get_autosave_state(self, document: Document) -> _AutosaveState:
        return document.extensions.setdefault(_AutosaveState, _AutosaveState())

    def _create_save_job(
        self, document: Document, path: Path, extra_layers: Sequence[Layer] = ()
    ) -> Job[None]:
        build_workspace = snapshot_workspace(document, extra_layers)
        revision = document.revision
        state = self._get_autosave_state(document)
        needs_autosave = document.is_modified

        def write_workspace() -> None:
            try:
                build_workspace().save(path)
            except Exception:
                if needs_autosave:
                    state.write_file(build_workspace)
                raise
            state.path.unlink(missing_ok=True)

        def mark_saved(_: None) -> None:
            document.path = path
            document.saved_revision = revision
            document.notify(Change.SAVED)
            show_info(f"Saved {path.name}.")

        state.revision = revision  # either file will hold this revision
        return Job(write_workspace, mark_saved)

    def _autosave_document(self, document: Document) -> None:
        state = self._get_autosave_state(document)
        if document.is_modified and document.labels and state.revision != document.revision:
            write = partial(state.write_file, snapshot_workspace(document))
            state.revision = document.revision
            self.runner.submit(Job(write))

    def _schedule_autosave(self, document: Document) -> None:
        if document.is_modified and not self._timer.isActive():
            self._timer.start()

    def _on_layer_closing(self, document: Document, layer: Layer) -> None:
        run_command(self._autosave_document, document)
        if document.images == [layer]:  # the remaining labels still save whole
            document.stored_state = snapshot_image_state(document)
        if [*document.images, *document.labels] == [layer] and document.is_modified:
            self._closed_autosaves.append(self._get_autosave_state(document).path)
            self.runner.submit(Job(lambda: None, lambda _: self.recovery_changed.emit()))
