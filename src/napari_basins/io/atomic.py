"""Atomic writes: after a crash or a full disk, the previous file is intact."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PathLike = str | os.PathLike[str]

# A temporary directory holds a lock file, then "new/NAME", and briefly "previous/NAME".
_TEMPORARY_PREFIX = ".draft-"
_LOCK_NAME = "lock"
_LOCK_GRACE_SECONDS = 60  # bounds the time from creating a temporary directory to locking it


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` when the block succeeds.

    The block may create a file or a directory. An existing target keeps its permission bits, and
    an OSError names `path`, not the temporary path.
    """
    target = Path(path).resolve()
    with create_temporary_directory(target.parent, path) as directory:
        temporary_path = directory / "new" / target.name
        yield temporary_path
        if temporary_path.is_file():
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        try:
            if temporary_path.is_dir() and target.is_dir():  # no single rename replaces it
                (directory / "previous").mkdir()
                target.rename(directory / "previous" / target.name)
            temporary_path.replace(target)
        finally:
            _restore_previous(directory)


def check_writable(directory: PathLike) -> None:
    """Raise an OSError that names `directory` unless files can be created in it."""
    with create_temporary_directory(Path(directory).resolve(), directory):
        pass


@contextmanager
def create_temporary_directory(parent: Path, reported_path: PathLike) -> Iterator[Path]:
    """Yield a locked directory in `parent`, after removing those that killed processes left.

    Files go in its subdirectory "new". An OSError about them names `reported_path` instead.
    """
    try:
        for directory in parent.glob(_TEMPORARY_PREFIX + "[a-z0-9_]" * 8 + "/"):
            with suppress(OSError):  # its writer is running, or it belongs to another user
                _remove_if_abandoned(directory)
        with (
            tempfile.TemporaryDirectory(
                prefix=_TEMPORARY_PREFIX, dir=parent, ignore_cleanup_errors=True
            ) as name,
            FileLock(Path(name, _LOCK_NAME)),
        ):
            Path(name, "new").mkdir()
            yield Path(name)
    except OSError as error:
        if error.filename and _TEMPORARY_PREFIX not in str(error.filename):
            raise  # about another file, such as the input of lazy labels
        if error.errno is None:
            raise OSError(f"Cannot write {os.fspath(reported_path)!r}: {error}") from error
        raise OSError(error.errno, error.strerror, os.fspath(reported_path)) from error


def _remove_if_abandoned(directory: Path) -> None:
    if (directory / "new").is_dir():
        with FileLock(directory / _LOCK_NAME, timeout=0):  # the system unlocks when a process dies
            _restore_previous(directory)
        shutil.rmtree(directory)
    elif (
        any(
            path.name not in (_LOCK_NAME, "new", "previous") for path in directory.iterdir()
        )  # of release 0.1
        or time.time() - directory.stat().st_mtime > _LOCK_GRACE_SECONDS
    ):
        shutil.rmtree(directory)


def _restore_previous(directory: Path) -> None:
    """Move back a directory whose replacement was interrupted between its two renames."""
    for previous_path in directory.glob("previous/*"):
        if not (target := directory.parent / previous_path.name).exists():
            previous_path.rename(target)
