"""The record, in an output directory, of which input and settings each output came from."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from .checksums import compute_checksum

type AnnotationStatus = Literal["pending", "done", "skipped"]

MANIFEST_NAME = ".napari-basins.jsonl"
SUMMARY_DIRECTORY_NAME = ".napari-basins-summaries"

# The path of each kind of output, relative to the output directory.
OUTPUT_TEMPLATES = {
    "labels": "{name}_labels{label_suffix}",
    "nuclei": "{name}_nuclei{label_suffix}",
    "table": "{name}_table.csv",
    "summary": SUMMARY_DIRECTORY_NAME + "/{name}.json",
    "overlay": "{name}_overlay.png",
    "curve": "{name}_curve.png",
    "roi": "{name}_rois.zip",
    "geojson": "{name}_objects.geojson",
}
_VERSION_1_KINDS = ("labels", "table", "overlay", "curve", "geojson")


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    """The outputs of one input. The fields are the stored keys; none holds a path.

    Attributes
    ----------
    name : str
        The start of the outputs' file names.
    location, search_root : str
        The `compute_path_key` of the input, and of the directory that was searched for it.
    series : int, str or None
    stat_digest, checksum : str
        Of the input's files.
    settings : str
        The digest of `Task.get_resume_key` and of the input's maps; empty for an annotation.
    thresholds : dict of str to float
        Those that the table was made with.
    recipe_file : str
    label_suffix : str
    outputs : dict of str to str or None
        The checksum of each output, by kind.
    annotation_status : str or None
        Set by an `AnnotationQueue`.
    version : int
        Version 1 had no checksums, an absolute `location`, and another digest in `settings`.
    """

    name: str
    location: str
    search_root: str = ""
    series: int | str | None = None
    stat_digest: str
    checksum: str = ""
    settings: str = ""
    thresholds: dict[str, float] = field(default_factory=dict)
    recipe_file: str = ""
    label_suffix: str = ""
    outputs: dict[str, str | None] = field(default_factory=dict)
    annotation_status: AnnotationStatus | None = None
    version: int = 2

    def __post_init__(self) -> None:
        # Outputs are replaced by these names, so an edited manifest must not lead elsewhere.
        for file_name in (f"{self.name}_labels{self.label_suffix}", self.recipe_file):
            if Path(file_name).name != file_name:
                raise ValueError(f"{file_name!r} is not a file name.")
        if not self.outputs.keys() <= OUTPUT_TEMPLATES.keys():
            raise ValueError(f"outputs has unknown kinds: {list(self.outputs)}.")

    def get_output_path(self, kind: str) -> Path:
        """Return the path of an output, relative to the output directory."""
        return Path(OUTPUT_TEMPLATES[kind].format(name=self.name, label_suffix=self.label_suffix))


class Manifest:
    """A JSON Lines file to which records are only appended; the last one of a name holds.

    Attributes
    ----------
    entries : dict of str to ManifestEntry
        By name.
    report_checksums : dict of str to set of str
        By file name, the checksums of all reports that were written under it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.entries: dict[str, ManifestEntry] = {}
        self.report_checksums: dict[str, set[str]] = defaultdict(set)
        self._path = directory / MANIFEST_NAME
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            # A crash may truncate a line. Its outputs then count as foreign, and are protected.
            with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._load_record(json.loads(line))

    def add_entry(self, entry: ManifestEntry) -> None:
        """Record the outputs of an input."""
        self._append_record(asdict(entry))

    def add_report(self, file_name: str, checksum: str) -> None:
        """Record a file that covers all inputs."""
        self._append_record({"report": file_name, "checksum": checksum})

    def find_intact_outputs(self, entry: ManifestEntry, kinds: Iterable[str]) -> list[str]:
        """Return those of `kinds` whose files exist and are as they were written."""
        return [
            kind
            for kind in kinds
            if kind in entry.outputs
            and (path := self.directory / entry.get_output_path(kind)).exists()
            and entry.outputs[kind] in (None, compute_checksum([path]))
        ]

    def is_intact_report(self, path: Path) -> bool:
        """Return whether `path` is a report as some run wrote it."""
        checksums = self.report_checksums.get(path.name, ())
        return bool(checksums) and path.is_file() and compute_checksum([path]) in checksums

    def _append_record(self, record: dict[str, Any]) -> None:
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(record))
        self._load_record(record)

    def _load_record(self, record: Any) -> None:
        if isinstance(record, dict) and "report" in record:
            self.report_checksums[Path(record["report"]).name].add(record["checksum"])
            return
        entry = _parse_version_1(*record) if isinstance(record, list) else ManifestEntry(**record)
        self.entries[entry.name] = entry


def list_output_names(directory: Path) -> Collection[str]:
    """Return the names of the files that batches have written to `directory`."""
    manifest = Manifest(directory)
    names = set(manifest.report_checksums)
    for entry in manifest.entries.values():
        names.add(entry.recipe_file)
        names.update(str(entry.get_output_path(kind)) for kind in entry.outputs)
    return names


def _parse_version_1(
    name: str, location: str, stat_digest: str, settings: str, recipe_file: str, label_file: str
) -> ManifestEntry:
    return ManifestEntry(
        name=name,
        location=location,
        stat_digest=stat_digest,
        settings=settings,
        recipe_file=recipe_file,
        label_suffix=label_file.removeprefix(f"{name}_labels"),
        outputs=dict.fromkeys(_VERSION_1_KINDS),
        version=1,
    )
