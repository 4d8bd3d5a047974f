"""The documents of a viewer, and the assignment of its layers to them."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakMethod, WeakSet

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from psygnal import Signal

from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.recipe import Recipe
from ..layers.layer_list import activate_gl_context, insert_layer, set_visible
from ..layers.metadata import PENDING_KEY
from ..layers.previews import Previews, is_preview
from .document import Change, Document


class Subscription:
    """A weak reference to a method, which is called after some changes of the active document."""

    def __init__(self, changes: Change, method: Callable[[], object]) -> None:
        self.changes = changes
        self.get_method = WeakMethod(method)

    def cancel(self) -> None:
        """Stop the calls."""
        self.changes = Change(0)


class DocumentRegistry:
    """Keeps one document for each image, and follows the viewer's selection.

    A Labels layer joins the document that is active when it is added. There is always an active
    document; a blank one takes the next image.
    """

    changed = Signal(Document, Change)  # any document, active or not
    image_added = Signal(Document, Image)
    pending_layer_added = Signal(Layer)
    layer_closing = Signal(Document, Layer)  # the document still has the layer
    image_closed = Signal(Document)

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._documents: list[Document] = []
        self._subscriptions: list[Subscription] = []
        self._concealed_layers: WeakSet[Layer] = WeakSet()
        self.active = self.create_document(Recipe())
        events = viewer.layers.events
        events.inserted.connect(self._on_inserted)
        events.removing.connect(self._on_removing)
        events.removed.connect(self._on_removed)
        events.renamed.connect(self._on_renamed)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        for layer in viewer.layers:
            self._assign_layer(layer)
        self._follow_selection()

    def __iter__(self) -> Iterator[Document]:
        return iter(list(self._documents))

    def subscribe(self, changes: Change, method: Callable[[], object]) -> Subscription:
        """Call `method` after `changes` of the active document, and when another becomes active."""
        self._subscriptions = [s for s in self._subscriptions if s.changes and s.get_method()]
        self._subscriptions.append(Subscription(changes, method))
        return self._subscriptions[-1]

    def create_document(self, method: RecipeOrModel) -> Document:
        """Add a blank document with a recipe, or with a model and its thresholds."""
        document = Document(Previews(self._viewer), get_recipe(method), self._dispatch_change)
        if isinstance(method, Model):
            document.model = method
            document.thresholds = dict(method.thresholds)
        self._documents.append(document)
        return document

    def activate(self, document: Document) -> None:
        """Turn all widgets to `document`."""
        if document is not self.active:
            previous, self.active = self.active, document
            self._discard_if_empty(previous)
            self._dispatch_change(document, ~Change(0))

    def show_alone(self, document: Document) -> None:
        """Activate `document`, and hide the layers of other images until they are shown alone."""
        self.activate(document)
        inputs = document.source.layers if document.source else []
        for layer in self._viewer.layers:
            owner = self.find_owner(layer)
            if owner is document and layer in self._concealed_layers:
                self._concealed_layers.discard(layer)
                set_visible(layer, True)
            elif owner and owner is not document and layer.visible and layer not in inputs:
                self._concealed_layers.add(layer)
                layer.visible = False

    def find_owner(self, layer: Layer) -> Document | None:
        """Return the document that `layer` belongs to."""
        return next((document for document in self if document.owns_layer(layer)), None)

    def get_user_layers[L: Layer](self, layer_class: type[L]) -> list[L]:
        """Return the viewer's layers of one class, without the previews."""
        layers = self._viewer.layers
        return [each for each in layers if isinstance(each, layer_class) and not is_preview(each)]

    def insert_labels(
        self, document: Document, layer: Labels, seed_mode: str | None = None
    ) -> None:
        """Add a new Labels layer to the viewer and to `document`."""
        document.add_labels(layer).seed_mode = seed_mode
        insert_layer(self._viewer, layer)

    def move_labels(self, layer: Labels, document: Document) -> None:
        """Make `layer` belong to `document`, with its names and locks."""
        owner = self.find_owner(layer)
        if owner is not document:
            document.add_labels(layer, owner.remove_labels(layer) if owner else None)
            if owner and owner.is_modified:
                document.mark_modified(Change.LABELS)
            if owner:
                self._discard_if_empty(owner)

    def detach_layer(self, layer: Layer) -> None:
        """Treat `layer` as closed, but leave it in the viewer for another document to take."""
        if owner := self.find_owner(layer):
            self.layer_closing.emit(owner, layer)
        self._release_layer(layer)

    def _assign_layer(self, layer: Layer) -> None:
        if is_preview(layer) or PENDING_KEY in layer.metadata or self.find_owner(layer):
            return
        if isinstance(layer, Labels):
            self.active.add_labels(layer)
        elif isinstance(layer, Image):
            siblings = [document for document in self if document.is_sibling_channel(layer)]
            document = siblings[-1] if siblings else self._get_blank_document()
            document.add_image(layer)
            self.activate(document)
            self.image_added.emit(document, layer)

    def _get_blank_document(self) -> Document:
        """A new image starts with the recipe or model that was last in use."""
        if self.active.is_blank:
            return self.active
        recipe = self.active.export_recipe()
        if model := self.active.model:
            return self.create_document(
                model.replace(recipe=recipe, thresholds=self.active.thresholds)
            )
        return self.create_document(recipe)

    def _discard_if_empty(self, document: Document) -> None:
        if document.images or document.labels or document not in self._documents:
            return
        if document is not self.active:
            self._documents.remove(document)
        elif not document.is_blank:
            others = [other for other in self if other is not document]
            self.activate(others[-1] if others else self._get_blank_document())

    def _dispatch_change(self, document: Document, change: Change) -> None:
        for subscription in list(self._subscriptions) if document is self.active else ():
            if subscription.changes & change and (method := subscription.get_method()):
                method()
        self.changed.emit(document, change)

    def _follow_selection(self) -> None:
        layer = self._viewer.layers.selection.active
        source = self.active.source
        if layer is None or (source and layer in source.layers):
            return
        self.activate(self.find_owner(layer) or self.active)

    def _on_inserted(self, event: Any) -> None:
        if PENDING_KEY in event.value.metadata:
            self.pending_layer_added.emit(event.value)
        self._assign_layer(event.value)
        if not is_preview(event.value):
            self.active.notify(Change.LAYERS)

    def _on_removing(self, event: Any) -> None:
        activate_gl_context()
        layer = self._viewer.layers[event.index]
        if not is_preview(layer) and (owner := self.find_owner(layer)):
            self.layer_closing.emit(owner, layer)

    def _on_removed(self, event: Any) -> None:
        if not is_preview(event.value):
            self._release_layer(event.value)

    def _release_layer(self, layer: Layer) -> None:
        for document in self:
            had_image = document.source is not None
            document.release_layer(layer)
            if had_image and document.source is None:
                self.image_closed.emit(document)
            self._discard_if_empty(document)
        self.active.notify(Change.LAYERS)

    def _on_renamed(self) -> None:
        self.active.notify(Change.LAYERS)
