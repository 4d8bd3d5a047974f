"""The composition root: the documents, job runners and commands of one viewer."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from .document.document import Document
from .document.registry import DocumentRegistry
from .editing.commands import AnnotationCommands
from .editing.seeding import SeedCommands
from .editing.toolbox import Toolbox
from .jobs.batch import BatchCommands
from .jobs.runner import JobRunner
from .jobs.segmenter import Segmenter
from .jobs.warmup import WARM_UP
from .measuring.tracking import TrackingCommands
from .persistence.restoring import WorkspaceRestorer
from .persistence.saving import WorkspaceSaver
from .teaching.classes import ClassTeacher
from .teaching.review import ReviewCommands


class Session(QObject):
    """The state that all docks of a viewer share. It outlives a closed dock, but not the viewer.

    Attributes
    ----------
    runners : dict of str to JobRunner
        Each has one thread, and is created when its name is first used.
    """

    closing = Signal()  # before the last autosave

    _instances: ClassVar[WeakValueDictionary[int, Any]] = WeakValueDictionary()

    @classmethod
    def get(cls, viewer: ViewerModel) -> Self:
        """Return the one session of `viewer`."""
        viewer = inspect.unwrap(viewer)  # each widget receives a proxy of its own
        return cls._instances.get(id(viewer)) or cls._instances.setdefault(id(viewer), cls(viewer))

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        WARM_UP.schedule(partial(QTimer.singleShot, 0))
        self.viewer = viewer
        self.runners: defaultdict[str, JobRunner] = defaultdict(JobRunner)
        self.documents = DocumentRegistry(viewer)
        self.segmenter = Segmenter(viewer, self.documents, self.runners["segmentation"])
        self.batch = BatchCommands(self.documents, self.runners["batch"], self.runners["saving"])
        self.commands = AnnotationCommands(viewer, self.documents, self.runners["indexing"])
        self.toolbox = Toolbox(viewer, self.commands)
        self.seeds = SeedCommands(viewer, self.documents, self.runners["seeds"])
        self.teacher = ClassTeacher(viewer, self.documents, self.segmenter, self.seeds)
        self.review = ReviewCommands(
            viewer, self.commands, self.toolbox, self.segmenter, self.runners["review"]
        )
        self.tracking = TrackingCommands(self.documents, self.batch, self.batch.runner)
        self.restorer = WorkspaceRestorer(viewer, self.documents, self.segmenter, self.tracking)
        self.saver = WorkspaceSaver(self.documents, self.restorer, self.runners["saving"])
        self._services: dict[Any, Any] = {}
        self.documents.image_closed.connect(self._on_image_closed)
        QCoreApplication.instance().aboutToQuit.connect(self.shut_down)
        viewer.layers.events.removed.connect(lambda _: self)  # the viewer's strong reference

    def get_service[Service](self, create_service: Callable[[Self], Service]) -> Service:
        """Return this viewer's one ``create_service(session)``, which outlives a closed dock."""
        if create_service not in self._services:
            self._services[create_service] = create_service(self)
        return self._services[create_service]

    def shut_down(self) -> None:
        """Cancel the computations, and block until all of the user's work is on disk."""
        for runner in self.runners.values():
            if runner is not self.saver.runner:
                runner.cancel_jobs()
        self.closing.emit()
        self.saver.finish_writing()

    def _on_image_closed(self, document: Document) -> None:
        for runner in self.runners.values():
            runner.cancel_jobs(document)
        # Not at once: napari may be iterating over the layers that it removes.
        QTimer.singleShot(0, partial(_remove_previews, document))


def _remove_previews(document: Document) -> None:
    document.previews.remove_all()
