"""Guided review, and learning boundaries."""

from functools import partial
from typing import Any

from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...teaching.review import NEXT_KEY, NO_KEY, YES_KEY, ReviewCommands, ReviewState
from ..controls.inputs import ValueComboBox, create_button, create_text_label
from ..controls.layout import create_row
from ..section import Section

_TRAINING_LABELS = {"from all labels": False, "from my answers": True}


class ReviewSection(Section):
    """Asks about one likely mistake at a time."""

    def __init__(self, documents: DocumentRegistry, review: ReviewCommands) -> None:
        super().__init__(documents)
        self._review = review
        self._question = create_text_label(name="question")
        self._question.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 4)
        show_next = create_button(
            f"Next ({NEXT_KEY})", "Go to the next likely mistake.", review.show_next, "review_next"
        )
        self._yes = create_button(
            f"Yes ({YES_KEY})",
            "Make this edit.",
            partial(review.answer_suggestion, True),
            "review_yes",
        )
        self._no = create_button(
            f"No ({NO_KEY})",
            "The labels are right.",
            partial(review.answer_suggestion, False),
            "review_no",
        )
        self._examples = ValueComboBox(
            "Learn from all labels only if you have corrected them all.", name="training_labels"
        )
        self._examples.set_options(_TRAINING_LABELS.items(), False)
        learn = create_button(
            "Learn boundaries",
            "Learn which boundaries are real, for this and other images.",
            self._learn_boundaries,
            "learn_boundaries",
        )
        self._learning_row = create_row(learn, self._examples, stretch=1)
        self.add_widgets(
            self._question, create_row(show_next, self._yes, self._no), self._learning_row
        )
        review.changed.connect(self._show_state)
        self.observe(Change.RECIPE, self._show_state)

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():
            self._review.stop_review()

    def _learn_boundaries(self) -> None:
        self._review.learn_boundaries(only_reviewed=self._examples.value)

    def _show_state(self) -> None:
        state = self._review.state
        self._question.setText(_format_question(state))
        for button in (self._yes, self._no):
            button.setEnabled(bool(state and state.current))
        self._learning_row.setVisible(self.document.recipe.method_spec.learn_grouping is not None)


def _format_question(state: ReviewState | None) -> str:
    if state and state.current:
        question = "Merge the yellow part into the white one?"
        if state.current.kind == "split":
            question = "Split the yellow part from the white one?"
        return (
            f"{question}\n{state.current.probability:.0%} likely. Answered: {len(state.answered)}"
        )
    if state and state.is_waiting:
        return "Looking for likely mistakes…"
    if state and state.is_finished:
        return "There are no more suggestions."
    return "Press Next to go to the likeliest mistake."
