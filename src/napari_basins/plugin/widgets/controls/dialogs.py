"""File dialogs. Each returns None if the user cancels it."""

import re
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

_SUFFIX_PATTERN = r"\*([.\w-]+)"


def ask_save_path(parent: QWidget, title: str, proposed: Path, filters: str) -> Path | None:
    """Return a path with a suffix from `filters`. The user confirms an existing file."""
    name = str(proposed)
    suffixes = re.findall(_SUFFIX_PATTERN, filters)
    # With several formats, a proposed suffix would override the format that the user chooses.
    if ";;" not in filters and not name.endswith(tuple(suffixes)):
        name += suffixes[0]
    path, chosen_filter = QFileDialog.getSaveFileName(parent, title, name, filters)
    if not path or path.lower().endswith(tuple(suffixes)):
        return Path(path) if path else None
    completed = Path(path + re.findall(_SUFFIX_PATTERN, chosen_filter or filters)[0])
    return ask_save_path(parent, title, completed, filters) if completed.exists() else completed


def ask_open_path(parent: QWidget, title: str, filters: str, start: Path) -> Path | None:
    """Return the path of an existing file."""
    path, _ = QFileDialog.getOpenFileName(parent, title, str(start), filters)
    return Path(path) if path else None


def ask_directory(parent: QWidget, title: str, start: Path) -> Path | None:
    """Return the path of an existing directory."""
    path = QFileDialog.getExistingDirectory(parent, title, str(start))
    return Path(path) if path else None
