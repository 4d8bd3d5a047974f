"""The progress of a job runner."""

from qtpy.QtWidgets import QProgressBar

from ...jobs.runner import JobRunner
from .inputs import create_button, create_text_label
from .layout import Column, create_row

_BAR_HEIGHT = 6  # pixels


class ProgressPanel(Column):
    """A runner's stage and its Cancel button; hidden while the runner is idle."""

    def __init__(self, runner: JobRunner, cancel_name: str = "cancel") -> None:
        super().__init__()
        self._text = create_text_label(name="progress")
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedHeight(_BAR_HEIGHT)
        tooltip = "Stop. Earlier results stay."
        cancel = create_button("Cancel", tooltip, runner.cancel_jobs, cancel_name)
        self.add_widgets(create_row(Column(self._text, self._bar), cancel, stretch=0))
        self._show_busy(False)
        if runner.is_busy:
            self._show_busy(True)
        runner.busy_changed.connect(self._show_busy)
        runner.progressed.connect(self._show_progress)

    def _show_busy(self, is_busy: bool) -> None:
        if not is_busy:
            self._show_progress("Working", 0)
        self.setHidden(not is_busy)

    def _show_progress(self, stage: str, fraction: float) -> None:
        self._text.setText(f"{stage}…")
        self._bar.setValue(round(100 * fraction))
