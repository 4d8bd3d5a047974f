"""The commands of an annotation queue: save and advance, skip, go back, refit and export."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from ...batch.manifest import AnnotationStatus
from ...batch.task import Task
from ...batch.training.export import Layout, export_training_set
from ...batch.training.fitting import fit_labeled, select_fitted_images
from ...batch.training.pairs import AnnotatedImage
from ...batch.training.queue import AnnotationQueue
from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.recipe import Recipe
from ...core.runtime.progress import CancelledError
from ..document.document import Change, Document
from ..document.models import ModelSnapshot
from ..jobs.notifications import format_count, run_command, show_info, show_warning
from ..jobs.runner import Job
from ..session import Session
from .display import DisplayedImage
from .preparation import PreparedImage, prepare_image
from .settings import load_settings, save_settings

BACK_KEY = "A"
SKIP_KEY = "S"
DONE_KEY = "D"


class QueueCommands(QObject):
    """Shows one image of a queue at a time, while the next pending one is segmented.

    An image is left only after its annotation is on disk. Until then, and while the next image is
    loading, the commands that navigate do nothing.

    Attributes
    ----------
    queue : AnnotationQueue or None
    index : int
        Of the image that is shown or loading.
    error : str
        Why that image could not be read.
    recipe : Recipe
        That of the recipe or model which segments the following images.
    """

    opened = Signal()
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.queue: AnnotationQueue | None = None
        self.index = 0
        self.error = ""
        self.recipe = Recipe()
        self._session = session
        self._runner = session.runners["queue"]
        self._displayed: DisplayedImage | None = None
        self._prepared: dict[int, PreparedImage | str] = {}  # a string is an error
        self._is_loading = False
        self._build_method: Callable[[], RecipeOrModel] = Recipe
        self._has_model = False
        self._saved_method: Callable[[], RecipeOrModel] | None = None
        self._displayed_settings: tuple[Recipe, Model | None] | None = None
        self._tool_name: str | None = None  # stays active from image to image
        self._shown_warnings: set[str] = set()
        self._key_commands = {
            BACK_KEY: self.go_back,
            SKIP_KEY: self.skip_image,
            DONE_KEY: self.finish_image,
        }
        session.documents.changed.connect(self._follow_recipe)
        session.closing.connect(self._save_draft)

    @property
    def is_busy(self) -> bool:
        """Whether an annotation is being saved, or the image at `index` is still loading."""
        return self._is_loading or bool(self._session.saver.runner.count_jobs(self))

    def open_directory(self, image_directory: Path, annotation_directory: Path) -> None:
        """Start or resume a queue, with the recipe or model of the active document.

        A queue resumes with its own settings, unless that document has a model or another preset.
        """
        document = self._session.documents.active
        recipe = None if document.model else document.export_recipe()

        def open_queue() -> tuple[AnnotationQueue, RecipeOrModel | None]:
            queue = AnnotationQueue([image_directory], annotation_directory)
            return queue, recipe and load_settings(annotation_directory, recipe)

        def replace_queue() -> None:
            self._adopt_method(document, document.is_count_chosen or document.recipe.finds_classes)
            self._stop_queue()
            self._session.batch.runner.submit(Job(open_queue, self._start_queue, self))

        if self.queue is None:
            replace_queue()
        else:
            self._leave_image(None, replace_queue)

    def close_queue(self) -> None:
        """Save any edits, and close the queue with its image."""
        self._leave_image(None, self._stop_queue)

    def finish_image(self) -> None:
        """Save the labels on screen as done, and show the next pending image."""
        if self.is_busy:
            return
        displayed = self._displayed
        if not (displayed and displayed.is_open):
            raise ValueError("The queue's image is not open. Choose it in the list, or skip it.")
        document = displayed.document
        if document is not self._session.documents.active:
            raise ValueError("Another image is selected. Select a layer of the queue's image.")
        if displayed.shows_preview:
            if document.revision or displayed.is_saved:
                raise ValueError("A preview covers your labels. Press Accept, or hide it.")
            self._session.commands.accept_preview()
        if self.recipe.finds_classes and not self._has_model:
            self._adopt_method(document, freezes_cut=True)  # a class must keep its label
        self._leave_image("done", self._show_next_pending)

    def skip_image(self) -> None:
        """Leave this image out of the training set, and show the next pending one."""
        self._leave_image("skipped", self._show_next_pending)

    def go_back(self) -> None:
        """Show the previous image, whatever its status."""
        if self.index:
            self.go_to_image(self.index - 1)

    def go_to_image(self, index: int) -> None:
        """Save any edits without changing the status, and show another image."""
        self._leave_image(None, partial(self._load_image, index))

    def refit_model(self) -> None:
        """Learn from the finished images, and segment the others with that model."""
        images = select_fitted_images(self._list_done_images())
        fit = partial(fit_labeled, images, Task(self.recipe))
        self._session.batch.runner.submit(Job(fit, partial(self._use_model, len(images))))

    def export_images(self, directory: Path, layout: Layout, has_objects: bool = False) -> None:
        """Write the finished images and their labels as a training set."""
        images = self._list_done_images()
        build_method = self._build_method

        def export() -> int:
            method = build_method()
            return export_training_set(
                images,
                directory,
                layout,
                channels=get_recipe(method).channels,
                names=method.names if isinstance(method, Model) else None,
                has_objects=has_objects,
            )

        def report_export(pair_count: int) -> None:
            show_info(f"Exported {format_count(pair_count, 'pair')} to {directory.name}.")

        self._session.batch.runner.submit(Job(export, report_export))

    def _require_queue(self) -> AnnotationQueue:
        if self.queue is None:
            raise ValueError("No folder is being annotated.")
        return self.queue

    def _list_done_images(self) -> list[AnnotatedImage]:
        if not (images := self._require_queue().list_done_images()):
            raise ValueError("No image is done yet.")
        return images

    def _start_queue(self, value: tuple[AnnotationQueue, RecipeOrModel | None]) -> None:
        queue, saved_method = value
        if saved_method:
            self._use_method(saved_method)
            show_info("The folder resumes with its own settings.")
        self.queue = queue
        viewer = self._session.viewer
        for layer in viewer.layers:
            layer.visible = False
        for key, command in self._key_commands.items():
            viewer.bind_key(key, lambda _, command=command: run_command(command), overwrite=True)
        self._load_image(queue.find_next_pending() or 0)
        self.opened.emit()

    def _stop_queue(self) -> None:
        if self.queue is not None:
            for key in self._key_commands:
                self._session.viewer.bind_key(key, None, overwrite=True)
        self.queue = None
        self._is_loading = False
        self._discard_prepared()
        self._close_displayed()
        self._session.teacher.discard_retained_strokes()
        self.changed.emit()

    def _adopt_method(self, document: Document, freezes_cut: bool) -> None:
        """Segment the following images with the document's settings, or with its displayed cut."""
        recipe = document.export_recipe()
        if freezes_cut and document.result:
            self.recipe = recipe
            self._set_method(cache(ModelSnapshot.from_document(document).build_model), True)
        else:
            self._use_method(document.model.replace(recipe=recipe) if document.model else recipe)

    def _use_method(self, method: RecipeOrModel) -> None:
        self.recipe = get_recipe(method)
        self._set_method(lambda: method, isinstance(method, Model))

    def _set_method(self, build_method: Callable[[], RecipeOrModel], is_model: bool) -> None:
        self._build_method = build_method
        self._has_model = is_model
        self._discard_prepared()

    def _follow_recipe(self, document: Document, change: Change) -> None:
        """Take over the settings, channels or model that the user chooses for the shown image."""
        is_displayed = self._displayed and self._displayed.document is document
        if not (is_displayed and document.source and change & (Change.RECIPE | Change.SOURCE)):
            return
        if (settings := _get_settings(document)) != self._displayed_settings:
            self._displayed_settings = settings
            self._adopt_method(document, freezes_cut=False)
            self._prepare_upcoming()
            self.changed.emit()

    def _use_model(self, image_count: int, model: Model) -> None:
        show_info(f"Learned from {format_count(image_count, 'image')}.")
        if self.queue is None:
            return
        self._use_method(model)
        self._save_settings()
        displayed = self._displayed
        if displayed and not (displayed.document.revision or displayed.is_saved or self.is_busy):
            self._load_image(self.index)
        else:
            self._prepare_upcoming()

    def _leave_image(self, status: AnnotationStatus | None, on_left: Callable[[], object]) -> None:
        """Save the annotation if it is done or edited, record any `status`, and call `on_left`."""
        queue = self._require_queue()
        if self._session.saver.runner.count_jobs(self) or (self._is_loading and status):
            return
        displayed = None if self._is_loading else self._displayed
        revision = displayed.document.revision if displayed else 0
        is_written = displayed and (displayed.is_edited or status == "done")
        self._save_settings()
        if displayed and is_written:
            write = self._snapshot_annotation(displayed, status)
        elif status:
            write = partial(queue.set_status, self.index, status)
        else:
            on_left()
            return

        def continue_after_write(_: None) -> None:
            if displayed and displayed.document.revision != revision:  # edited in the meantime
                self._leave_image(status, on_left)
                return
            if displayed and is_written:
                displayed.mark_saved(self._session)
            on_left()

        self._session.saver.runner.submit(Job(write, continue_after_write, self))

    def _snapshot_annotation(
        self, displayed: DisplayedImage, status: AnnotationStatus | None
    ) -> Callable[[], None]:
        """Return a function that writes the annotation as it is now; None keeps the status."""
        queue = self._require_queue()
        labels, names = displayed.copy_annotation()
        status = status or queue.get_status(self.index)
        return partial(queue.save_annotation, self.index, displayed.image, labels, status, names)

    def _save_settings(self) -> None:
        directory = self._require_queue().annotation_directory
        if (build_method := self._build_method) is not self._saved_method:
            self._saved_method = build_method
            job = Job(lambda: save_settings(build_method(), directory))
            self._session.saver.runner.submit(job)

    def _save_draft(self) -> None:
        """Write the edits of the displayed image before the viewer quits."""
        displayed = self._displayed
        if self.queue is None or self._is_loading or not (displayed and displayed.is_edited):
            return
        self._save_settings()
        self._session.saver.runner.wait_for_jobs()
        if run_command(lambda: self._snapshot_annotation(displayed, None)()):
            displayed.mark_saved(self._session)

    def _show_next_pending(self) -> None:
        if (index := self._require_queue().find_next_pending(self.index)) is None:
            show_info("No image is left. You can export the training set.")
            self.changed.emit()
        else:
            self._load_image(index)

    def _load_image(self, index: int) -> None:
        self.index = index
        self.error = ""
        if self._displayed and not self._is_loading:
            self._tool_name = self._session.toolbox.tool_name
        self._is_loading = True
        if index in self._prepared:
            self._show_prepared()
        else:
            if self._displayed:  # or the user could edit an image that is already left
                self._session.toolbox.set_tool(None)
                for layer in self._displayed.document.labels:
                    layer.visible = False
            if not self._runner.count_jobs(index):
                self._discard_prepared()
            self._prepare_upcoming()
        self.changed.emit()

    def _prepare_upcoming(self) -> None:
        """Start on the image that is loading, or else on the next pending one."""
        if (queue := self.queue) is None:
            return
        index = self.index if self._is_loading else queue.find_next_pending(self.index)
        if index is None or index in self._prepared or self._runner.count_jobs(index):
            return
        build_method = self._build_method

        def prepare() -> PreparedImage | str:
            try:
                return prepare_image(queue, index, build_method())
            except CancelledError:
                raise
            except Exception as error:
                return str(error) or type(error).__name__

        self._runner.submit(Job(prepare, partial(self._store_prepared, index), index))

    def _store_prepared(self, index: int, prepared: PreparedImage | str) -> None:
        self._prepared = {index: prepared}
        if self._is_loading and index == self.index:
            self._show_prepared()
            self.changed.emit()

    def _discard_prepared(self) -> None:
        self._runner.cancel_jobs()
        self._prepared.clear()

    def _show_prepared(self) -> None:
        queue = self._require_queue()
        prepared = self._prepared.pop(self.index)
        self._is_loading = False
        if isinstance(prepared, str):
            self.error = prepared
            self._close_displayed()
        else:
            previous, self._displayed = self._displayed, None
            self._displayed = DisplayedImage.show(
                self._session, prepared, queue.inputs[self.index], queue.names[self.index], previous
            )
            self._displayed_settings = _get_settings(self._displayed.document)
            self._session.toolbox.set_tool(self._tool_name)
            for text in set(prepared.warnings) - self._shown_warnings:
                self._shown_warnings.add(text)
                show_warning(text)
        self._prepare_upcoming()

    def _close_displayed(self) -> None:
        displayed, self._displayed = self._displayed, None
        if displayed:
            displayed.close(self._session)


def _get_settings(document: Document) -> tuple[Recipe, Model | None]:
    return document.export_recipe(), document.model
