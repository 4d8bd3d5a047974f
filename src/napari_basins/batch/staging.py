"""Exclusive access to an output directory, and replacement of several files together."""

import errno
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..io.atomic import check_writable, create_temporary_directory

_LOCK_NAME = ".napari-basins.lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, check that it is writable, and keep other batches out of it."""
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"The output directory {str(directory)!r} is a file.")
    directory.mkdir(parents=True, exist_ok=True)
    check_writable(directory)
    try:
        lock = FileLock(directory / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"{str(directory)!r} is in use by another run. Wait, or choose another directory."
        ) from None
    with lock:
        yield


@dataclass(frozen=True)
class StagingArea:
    """Holds finished files until all of them can be moved to `target_directory`.

    The paths that its methods take are relative to that directory.
    """

    target_directory: Path
    temporary_directory: Path

    def get_path(self, path: Path) -> Path:
        """Return where `path` is staged."""
        return self.temporary_directory / "new" / path

    @contextmanager
    def write_file(self, path: Path) -> Iterator[Path]:
        """Yield the staged path to write to. An OSError about it names the target instead."""
        staged_path = self.get_path(path)
        try:
            staged_path.parent.mkdir(exist_ok=True)
            yield staged_path
        except OSError as error:
            if error.filename and self.temporary_directory.name not in str(error.filename):
                raise  # about the input of lazy labels
            cause = error.strerror or str(error.__cause__ or error)
            target = str(self.target_directory / path)
            raise OSError(error.errno or errno.EIO, cause, target) from error

    @contextmanager
    def replace_targets(
        self, paths: Sequence[Path], obsolete_paths: Sequence[Path] = ()
    ) -> Iterator[None]:
        """Move the existing files out, run the block, and then move the staged `paths` in.

        If the block raises, the existing files are restored. A staged file inherits their mode.
        """
        with ExitStack() as rollback:
            for index, path in enumerate(reversed([*paths, *obsolete_paths])):
                if (target := self.target_directory / path).exists():
                    if self.get_path(path).exists():
                        shutil.copymode(target, self.get_path(path))
                    removed_path = target.rename(self.temporary_directory / f"removed-{index}")
                    rollback.callback(removed_path.rename, target)
            yield
            rollback.pop_all()
        self.move_to_targets(paths)

    def move_to_targets(self, paths: Sequence[Path]) -> None:
        """Move staged files to the target directory."""
        for path in paths:
            (self.target_directory / path).parent.mkdir(exist_ok=True)
            self.get_path(path).replace(self.target_directory / path)


@contextmanager
def create_staging_area(target_directory: Path) -> Iterator[StagingArea]:
    """Yield a staging area inside `target_directory`. What is left in it is deleted."""
    with create_temporary_directory(target_directory.resolve(), target_directory) as directory:
        yield StagingArea(target_directory, directory)
