"""Notifications in plain text."""

import logging
from collections.abc import Callable
from typing import Any

from napari.utils import notifications

from ...core.runtime.progress import CancelledError

_logger = logging.getLogger(__name__)
_EXPECTED_ERRORS = (ValueError, TypeError, OSError, MemoryError, ImportError, CancelledError)
_WORD_JOINER = "\u2060"


def disable_markup(text: str) -> str:
    """Return `text` such that Qt never takes it for HTML, as napari's notifications would.

    An invisible character breaks each tag and entity. Escaping would show in the console.
    """
    return text.replace("<", f"<{_WORD_JOINER}").replace("&", f"&{_WORD_JOINER}")


def format_count(count: int, noun: str) -> str:
    """Return "1 image" or "2 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_info(text: str) -> None:
    """Show a message."""
    notifications.show_info(disable_markup(text))


def show_warning(text: str) -> None:
    """Show a warning."""
    notifications.show_warning(disable_markup(text))


def show_error(error: Exception) -> None:
    """Show the message of `error`. The traceback of an unexpected one is logged."""
    if not isinstance(error, _EXPECTED_ERRORS):
        _logger.error("Unexpected error", exc_info=error)
    notifications.show_error(disable_markup(str(error) or type(error).__name__))


def run_command(command: Callable[..., object], *arguments: Any) -> bool:
    """Call a command, and return whether it succeeded. An expected error is only shown."""
    try:
        command(*arguments)
    except _EXPECTED_ERRORS as error:
        show_error(error)
        return False
    return True
