"""The five steps of the panel. A feature adds its section to one of these functions."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QPushButton, QWidget

from ..session import Session
from .controls.inputs import create_button
from .controls.layout import Collapsible
from .measurement.histogram import HistogramSection
from .measurement.objects import FilterSection, TrackingSection
from .measurement.table import TableSection
from .sections import correction, files
from .sections.count import CountSection
from .sections.curve import CurveSection
from .sections.image import AxesAndMaskSection, ExtentSection, ImageSection
from .sections.maps import MapsSection
from .sections.queue import create_queue_button
from .sections.recipe import BasinsSection, GroupingSection, PresetSection, RecipeForm
from .sections.review import ReviewSection
from .sections.teaching import TeachingSection
from .sections.volume import IntensityRangeSection, InterpolationSection

_PRIMARY_BUTTON_WIDTH = 96  # pixels


class Step(Collapsible):
    """A collapsible step with one primary action."""

    def __init__(self, title: str, tooltip: str, button: QPushButton, *widgets: QWidget) -> None:
        button.setProperty("role", "primary")
        button.setFixedWidth(_PRIMARY_BUTTON_WIDTH)
        super().__init__(title, tooltip, *widgets, primary_button=button)


def create_image_step(session: Session, parent: QWidget) -> Step:
    """Return the step that chooses what is segmented."""
    button = create_button(
        "Open…", "Open an image or a workspace.", lambda: files.open_file(session, parent), "open"
    )
    step = Step("1  Image", "Choose what to segment.", button, *create_image_sections(session))
    step.add_header_button(create_queue_button(session, parent))
    return step


def create_image_sections(session: Session) -> list[QWidget]:
    """Return the sections that edit the source."""
    return [
        ImageSection(session.viewer, session.documents),
        ExtentSection(session.viewer, session.documents),
        AxesAndMaskSection(session.documents),
        MapsSection(session.documents),
    ]


def create_segment_step(session: Session, expand_steps: Callable[..., None]) -> Step:
    """Return the step that runs a preset, and chooses the count."""
    documents = session.documents
    segmenter = session.segmenter

    def run_segmentation() -> None:
        segmenter.run()
        expand_steps("Image", "Segment")

    advanced_settings = Collapsible(
        "Advanced",
        "All settings of the preset.",
        Collapsible("Basins", "How small regions are found.", BasinsSection(documents, segmenter)),
        Collapsible("Grouping", "How basins are grouped.", GroupingSection(documents, segmenter)),
        Collapsible(
            "Suggested count",
            "The curve's range, and what picks the count.",
            RecipeForm(documents, segmenter, "count"),
        ),
    )
    advanced_settings.content.column.setContentsMargins(6, 0, 0, 0)
    return Step(
        "2  Segment",
        "Find classes or objects.",
        create_button("Run", "Segment the image.", run_segmentation, "run"),
        PresetSection(documents, segmenter),
        CountSection(documents, segmenter),
        create_curve_section(session),
        Collapsible(
            "Teach classes",
            "Paint a few strokes on each class.",
            TeachingSection(documents, session.teacher, session.seeds),
        ),
        advanced_settings,
    )


def create_curve_section(session: Session) -> CurveSection:
    """Return the plot of the counts."""
    runner = session.runners["plots"]
    return CurveSection(session.viewer, session.documents, session.segmenter, runner)


def create_correct_step(session: Session, expand_steps: Callable[..., None]) -> Step:
    """Return the step that turns the preview into labels, and edits them."""
    commands = session.commands

    def accept_preview() -> None:
        commands.accept_preview()
        expand_steps("Correct")

    return Step(
        "3  Correct",
        "Correct the labels, or grow them from seeds.",
        create_accept_button(session, accept_preview),
        correction.AnnotationLayerSection(commands),
        correction.ToolSection(commands, session.toolbox),
        correction.SeedSection(session.documents, session.seeds),
        IntensityRangeSection(session.documents, session.seeds),
        InterpolationSection(session.viewer, commands, session.batch.runner),
        Collapsible(
            "Review",
            "Go through the likely mistakes.",
            ReviewSection(session.documents, session.review),
        ),
        Collapsible("Clean up", "Edit all labels at once.", correction.CleanUpSection(commands)),
        Collapsible("Accept options", "What Accept does.", correction.AcceptModeSection(commands)),
    )


def create_accept_button(session: Session, command: Callable[[], object]) -> QPushButton:
    """Return the one button that copies a preview to the annotation."""
    tooltip = "Copy the preview to labels that you can edit."
    return create_button(
        "Accept", tooltip, partial(session.segmenter.call_after_run, command), "keep"
    )


def create_measure_step(session: Session, expand_steps: Callable[..., None]) -> Step:
    """Return the step that shows a table of the labels."""
    table = TableSection(session.commands, session.runners["measurement"], session.saver.runner)
    documents = session.documents
    histogram = HistogramSection(session.viewer, table, session.runners["plots"])

    def measure_labels() -> None:
        if documents.active.annotation is None and documents.active.result:
            session.commands.accept_preview()
        session.commands.require_annotation(may_create=False)
        expand_steps("Measure", "Export")  # first, or showing the table would measure again
        table.measure_labels()

    return Step(
        "4  Measure",
        "Sizes, shapes and intensities.",
        create_button(
            "Measure",
            "Measure each label.",
            partial(session.segmenter.call_after_run, measure_labels),
            "measure",
        ),
        TrackingSection(documents, session.segmenter, session.tracking),
        table,
        Collapsible("Histogram", "Select objects, or call them positive.", histogram),
        Collapsible(
            "Filters",
            "Which objects are kept. Folders are filtered in the same way.",
            FilterSection(session.commands, session.segmenter),
        ),
    )


def create_export_step(session: Session, parent: QWidget) -> Step:
    """Return the step that writes files, and applies the result elsewhere."""
    button = create_button(
        "Save…",
        "Save all labels, seeds, basins and settings in one workspace.",
        lambda: files.save_workspace(session, parent),
        "save",
    )
    tooltip = "Write files, and apply the result to more images."
    return Step("5  Export", tooltip, button, files.ExportSection(session))
