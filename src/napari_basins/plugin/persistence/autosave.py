"""The autosave files in the user's data directory."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import platformdirs
import psutil

from ...io.workspace.archive import SUFFIX


def get_autosave_directory() -> Path:
    """Return the directory of the autosave files."""
    return platformdirs.user_data_path("napari-basins", appauthor=False) / "autosave"


def create_autosave_path() -> Path:
    """Return an unused path that names this process, and nothing of the image."""
    return get_autosave_directory() / f"autosave.{os.getpid()}.{uuid4().hex[:8]}{SUFFIX}"


def list_abandoned_autosaves() -> list[Path]:
    """Return the autosave files of processes that have ended, the newest first."""
    paths = get_autosave_directory().glob(f"*.*.*{SUFFIX}")
    modified_times = {}
    for path in paths:
        with suppress(FileNotFoundError):  # another viewer has just deleted it
            modified_times[path] = path.stat().st_mtime
    abandoned = [path for path, time in modified_times.items() if not _is_in_use(path, time)]
    return sorted(abandoned, key=modified_times.__getitem__, reverse=True)


def _is_in_use(path: Path, modified_time: float) -> bool:
    with suppress(psutil.Error, ValueError):
        # A process that started after the last write only reuses the identifier.
        return psutil.Process(int(path.name.split(".")[-3])).create_time() < modified_time
    return False
