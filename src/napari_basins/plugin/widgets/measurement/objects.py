"""Object filters, and tracking."""

from functools import partial

from ....core.annotation.cleanup import filter_objects
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...editing.commands import AnnotationCommands
from ...jobs.segmenter import Segmenter
from ...layers.previews import PREVIEW_ROLE
from ...measuring.tracking import TrackingCommands
from ..controls.inputs import create_button
from ..section import Section
from ..sections.recipe import RecipeForm


class FilterSection(Section):
    """The recipe's object filters. They act on the preview and on folders at once."""

    def __init__(self, commands: AnnotationCommands, segmenter: Segmenter) -> None:
        super().__init__(commands.documents)
        self._commands = commands
        button = create_button(
            "Apply to labels",
            "Also filter the labels that you have accepted, as one undo step.",
            self._filter_annotation,
            "filter_labels",
        )
        self.add_widgets(RecipeForm(commands.documents, segmenter, "postprocess"), button)

    def _filter_annotation(self) -> None:
        self._commands.perform_edit(lambda editor: filter_objects(editor, self.document.recipe))
        self.document.previews.hide_layer(PREVIEW_ROLE)


class TrackingSection(Section):
    """Visible only for a time series."""

    def __init__(
        self, documents: DocumentRegistry, segmenter: Segmenter, tracking: TrackingCommands
    ) -> None:
        super().__init__(documents)
        tooltip = "Give each object one label in all frames, and show its track."
        track_objects = partial(segmenter.call_after_run, tracking.track_objects)
        self.add_widgets(create_button("Track objects", tooltip, track_objects, "track"))
        self.observe(Change.SOURCE, self._update_visibility)

    def _update_visibility(self) -> None:
        source = self.document.source
        self.setHidden(not (source and "T" in source.axes))
