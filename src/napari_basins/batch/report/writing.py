"""Assembly of the reports from the stored outputs of each image."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ...core.runtime.progress import emit_warning
from ...io.export.tables import escape_formula
from ..checksums import compute_checksum
from ..inputs import get_natural_key
from ..manifest import Manifest, ManifestEntry
from ..naming import generate_numbered_names
from ..staging import create_staging_area
from .contact_sheet import save_contact_sheet
from .summary import SUMMARY_COLUMNS, ImageSummary, add_absent_classes

_KINDS = ("table", "summary")
_LEADING_COLUMNS = ("image", "frame")

type CsvRow = Mapping[str, object]


def write_reports(
    manifest: Manifest,
    entries: Sequence[ManifestEntry],
    failed_names: Sequence[str],
    overwrite: bool,
) -> None:
    """Write measurements.csv, summary.csv and contact_sheet.html for those `entries` with a table.

    A file of that name from another source is kept, and the report gets a numbered name. So is an
    edited report, unless `overwrite` is set.
    """
    directory = manifest.directory
    table_paths = {}
    summaries = {}
    for entry in sorted(entries, key=lambda entry: get_natural_key(entry.name)):
        if len(manifest.find_intact_outputs(entry, _KINDS)) == len(_KINDS):
            table_paths[entry.name] = directory / entry.get_output_path("table")
            summaries[entry.name] = ImageSummary.load(directory / entry.get_output_path("summary"))
        elif "summary" in entry.outputs:
            emit_warning(f"The reports omit {entry.name}: its table was changed or deleted.")
    if not summaries:
        return
    summaries = add_absent_classes(summaries)
    writers: dict[str, Callable[[Path], None]] = {
        "measurements.csv": lambda path: _concatenate_tables(table_paths, path),
        "summary.csv": lambda path: _save_summaries(summaries, path),
        "contact_sheet.html": lambda path: save_contact_sheet(summaries, failed_names, path),
    }
    with create_staging_area(directory) as staging_area:
        for default_name, write_report in writers.items():
            path = _choose_path(manifest, Path(default_name), overwrite)
            with staging_area.write_file(path) as staged_path:
                write_report(staged_path)
            checksum = compute_checksum([staged_path])
            if not (directory / path).exists() or compute_checksum([directory / path]) != checksum:
                with staging_area.replace_targets([path]):
                    manifest.add_report(path.name, checksum)


def remove_reports(manifest: Manifest) -> None:
    """Delete the unedited reports, before the tables that they were made from are replaced."""
    for file_name in manifest.report_checksums:
        if manifest.is_intact_report(path := manifest.directory / file_name):
            path.unlink()


def _choose_path(manifest: Manifest, default_path: Path, overwrite: bool) -> Path:
    def is_replaceable(path: Path) -> bool:
        target = manifest.directory / path
        is_requested = overwrite and path.name in manifest.report_checksums
        return is_requested or not target.exists() or manifest.is_intact_report(target)

    paths = map(default_path.with_stem, generate_numbered_names(default_path.stem))
    path = next(filter(is_replaceable, paths))
    if path != default_path:
        emit_warning(f"{default_path} has other contents and is kept. This run's is {path}.")
    return path


def _concatenate_tables(table_paths: Mapping[str, Path], path: Path) -> None:
    """Copy the rows of all tables as text, one table in memory at a time."""
    columns = []
    for table_path in table_paths.values():
        with table_path.open(newline="", encoding="utf-8-sig") as file:
            columns += next(csv.reader(file))

    def generate_rows() -> Iterator[CsvRow]:
        for name, table_path in table_paths.items():
            image_cell = {"image": escape_formula(name)}
            with table_path.open(newline="", encoding="utf-8-sig") as file:
                yield from (row | image_cell for row in csv.DictReader(file))

    is_ascii = all(name.isascii() and p.read_bytes().isascii() for name, p in table_paths.items())
    _write_rows(columns, generate_rows(), is_ascii, path)


def _save_summaries(summaries: Mapping[str, ImageSummary], path: Path) -> None:
    rows: list[CsvRow] = [
        {"image": escape_formula(name), **row}
        for name, summary in summaries.items()
        for row in summary.rows
    ]
    all_columns = dict.fromkeys(column for row in rows for column in row)
    columns = [*filter(all_columns.__contains__, SUMMARY_COLUMNS), *all_columns]
    _write_rows(columns, rows, "".join([*summaries, *columns]).isascii(), path)


def _write_rows(columns: list[str], rows: Iterable[CsvRow], is_ascii: bool, path: Path) -> None:
    """Write a CSV file with the column "image" and each distinct one of `columns`."""
    header = sorted(dict.fromkeys(["image", *columns]), key=lambda c: c not in _LEADING_COLUMNS)
    # Excel decodes UTF-8 only after a byte order mark.
    with path.open("w", newline="", encoding="ascii" if is_ascii else "utf-8-sig") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows(rows)
