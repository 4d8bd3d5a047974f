"""The dock widgets that napari's menus list."""

from collections.abc import Iterable

from napari.components import ViewerModel
from qtpy.QtWidgets import QWidget

from ..session import Session
from . import steps
from .controls.inputs import create_button
from .controls.progress import ProgressPanel
from .dock import Dock
from .sections.compare import CompareSection
from .sections.count import CountSection
from .sections.files import RecoverySection
from .sections.queue import QueueSection
from .sections.recipe import BasinsSection, GroupingSection, RecipeForm


class StepsDock(Dock):
    """A dock of steps, of which a primary action expands those that are needed next."""

    initial_steps: tuple[str, ...] = ()

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.expand_steps(*self.initial_steps)

    def expand_steps(self, *names: str) -> None:
        """Expand the steps with these names, and collapse the others."""
        for step in self.findChildren(steps.Step):
            step.set_expanded(step.title.endswith(names))


class SegmentDock(StepsDock):
    """From an image to exported labels."""

    initial_steps = ("Image", "Segment")

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield RecoverySection(session.documents, session.saver)
        yield QueueSection(session, self.expand_steps)
        yield steps.create_image_step(session, self)
        yield steps.create_segment_step(session, self.expand_steps)
        yield steps.create_correct_step(session, self.expand_steps)
        yield steps.create_measure_step(session, self.expand_steps)
        yield steps.create_export_step(session, self)


class AnnotateDock(StepsDock):
    """The last three steps, for labels from any source."""

    initial_steps = ("Correct", "Measure")

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield RecoverySection(session.documents, session.saver)
        yield steps.create_correct_step(session, self.expand_steps)
        yield steps.create_measure_step(session, self.expand_steps)
        yield steps.create_export_step(session, self)


class BasinsDock(Dock):
    """Divide an image into basins."""

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield from steps.create_image_sections(session)
        yield BasinsSection(session.documents, session.segmenter)
        tooltip = "Divide the image into small regions."
        yield create_button("Find basins", tooltip, session.segmenter.find_basins, "find_basins")


class GroupDock(Dock):
    """Group the basins into classes or objects."""

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield GroupingSection(session.documents, session.segmenter)
        tooltip = "Group the basins, finding them first if necessary."
        yield create_button("Group", tooltip, session.segmenter.run, "group")


class CountDock(Dock):
    """Choose the number of classes or objects."""

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield CountSection(session.documents, session.segmenter)
        yield steps.create_accept_button(session, session.commands.accept_preview)


class CurveDock(Dock):
    """See which counts are worth a look."""

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        yield steps.create_curve_section(session)
        yield RecipeForm(session.documents, session.segmenter, "count")


class CompareDock(Dock):
    """Score labels against ground truth."""

    def create_sections(self, session: Session) -> Iterable[QWidget]:
        runner = session.runners["comparison"]
        yield CompareSection(session.viewer, session.documents, runner)
        yield ProgressPanel(runner, "cancel_comparison")
        yield steps.create_curve_section(session)
