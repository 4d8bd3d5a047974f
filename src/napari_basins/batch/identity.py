"""Recognition of inputs in the manifest of an output directory."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..io.discovery import list_source_files
from .checksums import compute_checksum, compute_digest, compute_path_key, compute_stat_digest
from .inputs import Input
from .manifest import Manifest, ManifestEntry
from .naming import assign_names


class InputMatcher:
    """Matches inputs to manifest entries by their location, or by their content if they moved."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._hash_files = cache(_hash_files)  # the series of a file share its digests

    def assign_names(self, inputs: Sequence[Input], overwrite: bool = False) -> list[str]:
        """Return each input's name: its earlier one, or without `overwrite` an unused one."""
        entries = self._manifest.entries.values()
        names_by_key = {(entry.location, entry.series or 0): entry.name for entry in entries}
        known_names = [
            names_by_key.pop((self.get_location(item), item.series or 0), None)
            or names_by_key.pop((_get_version_1_location(item), item.series or 0), None)
            for item in inputs
        ]
        unmatched_entries = defaultdict(list)
        for entry in map(self._manifest.entries.__getitem__, names_by_key.values()):
            unmatched_entries[entry.stat_digest].append(entry)
        for index, item in enumerate(inputs):
            if known_names[index] is None and names_by_key:
                with suppress(OSError):  # the input fails when it is processed
                    known_names[index] = self._pop_moved_entry(item, unmatched_entries)
        return assign_names(inputs, known_names, () if overwrite else self._manifest.entries)

    def get_location(self, item: Input) -> str:
        """Return the digest of the input's path."""
        return compute_path_key(item.files[0], self._manifest.directory)

    def get_search_root(self, item: Input) -> str:
        """Return the digest of the directory that was searched; empty for a listed file."""
        root = item.search_root
        return compute_path_key(root, self._manifest.directory) if root else ""

    def build_entry(self, item: Input, name: str) -> ManifestEntry:
        """Return an entry without outputs that describes the input as it is now."""
        stat_digest, checksum = self._hash_files(item.files)
        return ManifestEntry(
            name=name,
            location=self.get_location(item),
            search_root=self.get_search_root(item),
            series=item.series,
            stat_digest=stat_digest,
            checksum=checksum,
        )

    def is_unchanged(self, item: Input, entry: ManifestEntry) -> bool:
        """Return whether the input's files are those that `entry` was made from."""
        if entry.version == 1:
            paths = sorted(item.files) if len(item.files) > 1 else item.files
            return entry.stat_digest == compute_stat_digest(paths)
        return entry.checksum == self._hash_files(item.files)[1]

    def _pop_moved_entry(
        self, item: Input, entries_by_stat: dict[str, list[ManifestEntry]]
    ) -> str | None:
        entries = entries_by_stat[compute_stat_digest(list_source_files(item.files))]
        for entry in entries:
            is_same_image = item.stem in entry.name and (entry.series or 0) == (item.series or 0)
            if is_same_image and self.is_unchanged(item, entry):
                entries.remove(entry)
                return entry.name
        return None


def _hash_files(files: tuple[Path, ...]) -> tuple[str, str]:
    source_files = list_source_files(files)
    return compute_stat_digest(source_files), compute_checksum(source_files)


def _get_version_1_location(item: Input) -> str:
    return compute_digest(min(item.files).resolve())
