"""One task applied to many inputs, resumably."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from ..core.runtime.progress import CancelledError, emit_warning, get_monitor, use_monitor
from ..io.discovery import list_source_files
from ..io.label_files import get_label_suffix
from ..io.recipes import save_recipe
from .checksums import compute_checksum, compute_digest
from .identity import InputMatcher
from .inputs import Input
from .manifest import OUTPUT_TEMPLATES, Manifest, ManifestEntry
from .outputs import OutputWriter
from .recipe_files import choose_recipe_file, compute_version_1_settings, is_recipe_saved
from .report.writing import remove_reports, write_reports
from .series import segment_file
from .staging import StagingArea, create_staging_area, lock_directory
from .task import Task

type Status = Literal["done", "skipped", "failed"]


class Report(NamedTuple):
    """The outcome for one input. `detail` is the count or the error; `notices` are warnings."""

    input: Input
    status: Status
    detail: str
    notices: list[str]


def segment_inputs(
    inputs: Sequence[Input], output_directory: Path, task: Task, overwrite: bool = False
) -> Iterator[Report]:
    """Write the outputs of each input, and after the last one the reports that cover them all.

    An input that fails does not stop the others. Without `overwrite`, an input whose outputs are
    up to date is skipped, and one whose outputs came from other data or settings fails.
    """
    with lock_directory(output_directory):
        batch = _Batch(inputs, Manifest(output_directory), task, overwrite)
        failed_names = []
        for item, name in zip(inputs, batch.names, strict=True):
            report = batch.try_input(item, name)
            if report.status == "failed":
                failed_names.append(name)
            yield report
        if len(failed_names) < len(inputs):
            entries = batch.list_current_entries(failed_names)
            write_reports(batch.manifest, entries, failed_names, overwrite)


def format_summary(reports: Sequence[Report], output_directory: Path) -> str:
    """Return a line with the number of inputs of each status."""
    status_counts = Counter(report.status for report in reports)
    counts = ", ".join(f"{count} {status}" for status, count in status_counts.items())
    return f"{counts}. Results: {output_directory}"


class _Batch:
    """The state of one run, which holds the lock of its output directory."""

    def __init__(
        self, inputs: Sequence[Input], manifest: Manifest, task: Task, overwrite: bool
    ) -> None:
        self.manifest = manifest
        self._inputs = inputs
        self._task = task
        self._overwrite = overwrite
        self._matcher = InputMatcher(manifest)
        self.names = self._matcher.assign_names(inputs, overwrite)
        self._resume_key = json.dumps(task.get_resume_key())
        self._input_paths = {path.resolve() for item in inputs for path in item.files}
        self._recipe_file = ""

    def try_input(self, item: Input, name: str) -> Report:
        """Process an input; its warnings and any error go into the report."""
        notices: list[str] = []
        try:
            with use_monitor(replace(get_monitor(), on_warning=notices.append)):
                status, detail = self._process_input(item, name)
        except CancelledError:
            raise
        except Exception as error:
            status, detail = "failed", str(error) or type(error).__name__
        return Report(item, status, detail, list(dict.fromkeys(notices)))

    def list_current_entries(self, failed_names: Sequence[str]) -> list[ManifestEntry]:
        """Return all entries but those whose input has failed, or has left a searched directory."""
        locations = set(map(self._matcher.get_location, self._inputs))
        search_roots = set(map(self._matcher.get_search_root, self._inputs)) - {""}
        return [
            entry
            for entry in self.manifest.entries.values()
            if entry.name not in failed_names
            and (entry.location in locations or entry.search_root not in search_roots)
        ]

    def _process_input(self, item: Input, name: str) -> tuple[Status, str]:
        entry = replace(
            self._matcher.build_entry(item, name),
            settings=self._hash_settings(item),
            thresholds=dict(self._task.get_thresholds()),
        )
        kinds = self._task.get_output_kinds()
        if (previous := self.manifest.entries.get(name)) is None:
            return "done", self._write_outputs(item, entry, kinds, [])

        intact_kinds = self.manifest.find_intact_outputs(previous, previous.outputs)
        if not self._overwrite:
            self._check_resumable(item, entry, previous, intact_kinds)
        if self._overwrite or "labels" not in intact_kinds:
            # Outputs of the previous labels are renewed too, so that they all match.
            renewable_kinds = filter(self._task.can_write, intact_kinds)
            previous_paths = [previous.get_output_path(kind) for kind in intact_kinds]
            return "done", self._write_outputs(
                item, entry, {*kinds, *renewable_kinds}, previous_paths
            )

        entry = replace(
            entry,
            search_root=entry.search_root or previous.search_root,
            thresholds=(previous if "table" in intact_kinds else entry).thresholds,
            recipe_file=previous.recipe_file,
            label_suffix=previous.label_suffix,
            outputs={
                kind: previous.outputs[kind] or compute_checksum([self._get_path(previous, kind)])
                for kind in intact_kinds
            },
        )
        if missing_kinds := kinds - set(intact_kinds):
            return "done", self._write_outputs(item, entry, missing_kinds, [])
        if previous.version > 1 and replace(entry, outputs=previous.outputs) != previous:
            self.manifest.add_entry(entry)  # the input has moved
        return "skipped", "done before"

    def _hash_settings(self, item: Input) -> str:
        map_files = [source.pattern.find_file(item) for source in self._task.map_sources.values()]
        checksums = [compute_checksum(list_source_files([path])) for path in map_files]
        return compute_digest([self._resume_key, checksums])

    def _check_resumable(
        self, item: Input, entry: ManifestEntry, previous: ManifestEntry, intact_kinds: list[str]
    ) -> None:
        """Raise if an existing output was edited, or came from other data or settings."""
        for kind in self._task.get_output_kinds() & (previous.outputs.keys() - intact_kinds):
            if (path := self._get_path(previous, kind)).exists():
                raise FileExistsError(
                    f"{path.name} has changed since it was written. Delete it, or pass --overwrite."
                )
        if not (visible_kinds := [kind for kind in intact_kinds if kind != "summary"]):
            return
        settings = entry.settings
        if previous.version == 1:
            recipe_path = self.manifest.directory / previous.recipe_file
            settings = compute_version_1_settings(self._task, recipe_path)
        if not self._matcher.is_unchanged(item, previous):
            cause = "but the image has changed since"
        elif settings != previous.settings:
            cause = "from other settings"
        elif (
            "table" in {*intact_kinds} & {*self._task.extras}
            and entry.thresholds != previous.thresholds
        ):
            cause = "with a table from other thresholds"
        else:
            return
        raise FileExistsError(
            f"{previous.get_output_path(visible_kinds[0])} exists, {cause}. "
            "Choose another --out, or pass --overwrite."
        )

    def _write_outputs(
        self, item: Input, entry: ManifestEntry, kinds: set[str], previous_paths: list[Path]
    ) -> str:
        """Segment an input, and add outputs of `kinds` to `entry` in place of `previous_paths`."""
        task = replace(self._task, extras=tuple(kinds))
        source = task.read_image(item)
        image = source.standardize_layout()
        label_suffix = entry.label_suffix or get_label_suffix(source, task.uses_chunks(image))
        entry = replace(entry, label_suffix=label_suffix)
        for kind in kinds:
            self._check_replaceable(entry.get_output_path(kind), previous_paths)

        segmented = segment_file(image, task, maps=task.read_maps(item, source))
        for note in segmented.notes:
            emit_warning(note)
        writer = OutputWriter(source, segmented, task)
        for kind in entry.outputs:
            writer.reuse_output(kind, self._get_path(entry, kind))
        is_replacing = bool(previous_paths)
        staged_kinds = []
        with create_staging_area(self.manifest.directory) as staging_area:
            try:
                for kind in filter(kinds.__contains__, OUTPUT_TEMPLATES):
                    with staging_area.write_file(entry.get_output_path(kind)) as staged_path:
                        writer.write_output(kind, staged_path)
                    staged_kinds.append(kind)
            finally:
                # After an error the finished outputs are kept, unless they would replace others.
                if staged_kinds and (len(staged_kinds) == len(kinds) or not is_replacing):
                    self._commit_outputs(entry, staged_kinds, previous_paths, staging_area)
        return "done" if segmented.count is None else f"count {segmented.count}"

    def _check_replaceable(self, path: Path, previous_paths: list[Path]) -> None:
        target = self.manifest.directory / path
        if target.resolve() in self._input_paths:
            raise FileExistsError(
                f"The output {path} would replace an input. Choose another --out."
            )
        is_hidden = path.parent.name.startswith(".")
        if target.exists() and not (self._overwrite or is_hidden or path in previous_paths):
            raise FileExistsError(
                f"{path} exists, from another source. Choose another --out, or pass --overwrite."
            )

    def _commit_outputs(
        self,
        entry: ManifestEntry,
        kinds: list[str],
        previous_paths: list[Path],
        staging_area: StagingArea,
    ) -> None:
        """Replace outputs in an order that never leaves old and new ones side by side."""
        paths = [entry.get_output_path(kind) for kind in kinds]
        checksums = [compute_checksum([staging_area.get_path(path)]) for path in paths]
        if not entry.recipe_file:
            recipe = self._task.recipe
            if not self._recipe_file:
                replaced_names = self.names if self._overwrite else ()
                self._recipe_file = choose_recipe_file(recipe, self.manifest, replaced_names)
            entry = replace(entry, recipe_file=self._recipe_file)
            if not is_recipe_saved(recipe, self.manifest.directory / entry.recipe_file):
                paths.insert(0, Path(entry.recipe_file))
                with staging_area.write_file(paths[0]) as staged_path:
                    save_recipe(recipe, staged_path)
        if previous_paths:
            remove_reports(self.manifest)
        outputs = entry.outputs | dict(zip(kinds, checksums, strict=True))
        with staging_area.replace_targets(paths, previous_paths):
            self.manifest.add_entry(replace(entry, outputs=outputs))

    def _get_path(self, entry: ManifestEntry, kind: str) -> Path:
        return self.manifest.directory / entry.get_output_path(kind)
