"""The base class of the parts of a dock."""

from collections.abc import Callable

from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from .controls.layout import Column


class Section(Column):
    """Controls that show the active document."""

    def __init__(self, documents: DocumentRegistry) -> None:
        super().__init__()
        self.documents = documents

    @property
    def document(self) -> Document:
        """The active document."""
        return self.documents.active

    def observe(self, changes: Change, method: Callable[[], object]) -> None:
        """Call `method` now, after each of `changes`, and when another document becomes active."""
        self.destroyed.connect(self.documents.subscribe(changes, method).cancel)
        method()
