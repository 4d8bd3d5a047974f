"""Short digests that detect changed files and stand in for paths."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

# Above this total size, files are compared by size and modification time, without reading them.
MAX_HASHED_BYTES = 1 << 27


def compute_digest(value: object) -> str:
    """Return 16 hexadecimal digits that identify the `repr` of `value`."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def compute_path_key(path: Path, base_directory: Path) -> str:
    """Return a digest of `path` relative to `base_directory`.

    It is stored in place of the path, which may contain a patient's name, and it stays valid when
    both are moved together.
    """
    path, base_directory = path.resolve(), base_directory.resolve()
    if path.anchor == base_directory.anchor:
        path = path.relative_to(base_directory, walk_up=True)
    return compute_digest(path.as_posix())


def compute_stat_digest(files: Iterable[Path]) -> str:
    """Return a digest of the sizes and modification times of `files`."""
    return compute_digest([(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)])


def compute_checksum(paths: Iterable[Path]) -> str:
    """Return a digest of the contents of files and directory trees."""
    files = [file for path in paths for file in _list_files(path)]
    if sum(map(os.path.getsize, files)) > MAX_HASHED_BYTES:
        return compute_stat_digest(files)
    return compute_digest([_hash_file(file) for file in files])


def _list_files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
