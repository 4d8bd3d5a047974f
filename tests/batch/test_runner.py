import errno
import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from command_line import (
    assert_table_matches_labels,
    get_modification_times,
    list_names,
    read_rows,
    write_image,
)

from napari_basins.batch import outputs, runner
from napari_basins.batch.staging import lock_directory
from napari_basins.io.recipes import load_recipe

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "version_1"


@pytest.fixture(autouse=True)
def write_inputs(run):
    for seed, path in enumerate(["in/a.tif", "in/é b.TIF", "in/more/a.tif"]):
        write_image(path, seed=seed)


def fail_with(error):
    def raise_error(*arguments, **keywords):
        raise error

    return raise_error


def test_a_damaged_file_does_not_stop_the_others(run):
    Path("in/0.png").write_text("not a PNG")
    status, output = run("segment in --out out")
    assert (status, "Cannot read 0.png" in output) == (1, True)
    assert list_names("out", "*.tif") == ["in_a_labels.tif", "more_a_labels.tif", "é b_labels.tif"]


def test_a_rerun_writes_only_what_is_missing(run):
    run("segment in --out in")
    Path("in/é b_labels.tif").unlink()
    before = get_modification_times("in")
    assert "1 done" in run("segment in --out in")[1]
    assert "3 done" in run("segment in --out in --table")[1]
    assert_table_matches_labels("in/in_a")
    after = get_modification_times("in")
    assert before.items() <= after.items()
    assert "3 skipped" in run("segment in --out in --table")[1]
    assert get_modification_times("in") == after


def test_the_same_name_in_a_later_run_gets_its_own_outputs(run):
    run("segment in/a.tif --out out")
    run("segment in/more/a.tif --out out")
    assert list_names("out", "*.tif") == ["a_labels.tif", "more_a_labels.tif"]


def test_moved_inputs_and_copied_projects_are_recognized(run):
    run("segment in --out out")
    Path("in").rename("moved")
    assert "3 skipped" in run("segment moved --out out")[1]
    for name in ("moved", "out"):
        shutil.copytree(name, f"copy/{name}", copy_function=shutil.copy)
    assert "3 skipped" in run("segment copy/moved --out copy/out")[1]


def change_input():
    stat = Path("in/a.tif").stat()
    write_image("in/a.tif", seed=9)
    os.utime("in/a.tif", ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "count", "cause"),
    [
        (lambda: None, 3, "from other settings"),
        (change_input, 2, "the image has changed"),
        (lambda: os.truncate("out/a_labels.tif", 100), 2, "a_labels.tif has changed"),
        (lambda: Path("out/.napari-basins.jsonl").write_text('[1]\n{"na'), 2, "another source"),
    ],
)
def test_existing_outputs_are_replaced_only_on_request(run, change, count, cause):
    run("segment in/a.tif --out out --count 2")
    change()
    before = get_modification_times("out")
    status, output = run(f"segment in/a.tif --out out --count {count}")
    assert (status, cause in output, "--overwrite" in output) == (1, True, True)
    assert get_modification_times("out") == before
    assert run(f"segment in/a.tif --out out --count {count} --overwrite")[0] == 0
    assert tifffile.imread("out/a_labels.tif").max() == count


def test_overwriting_renews_earlier_extras_and_keeps_permissions(run):
    run("segment in/a.tif --out out --count 2 --table")
    Path("out/a_labels.tif").chmod(0o600)
    run("segment in/a.tif --out out --count 3 --overwrite")
    assert_table_matches_labels("out/a")
    assert len(read_rows("out/measurements.csv")) == 3
    assert Path("out/a_labels.tif").stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_overwritten(run):
    pixels = write_image("in/more/a_labels.tif")
    assert "would replace an input" in run("segment in/more --out in/more --overwrite")[1]
    np.testing.assert_array_equal(tifffile.imread("in/more/a_labels.tif"), pixels)


@pytest.mark.parametrize(
    ("error", "expected_status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Full"), 1)]
)
def test_an_interrupted_overwrite_keeps_the_previous_outputs(
    run, monkeypatch, error, expected_status
):
    run("segment in/a.tif --out out --count 2 --table")
    before = get_modification_times("out")
    monkeypatch.setattr(outputs, "save_table", fail_with(error))
    status, output = run("segment in/a.tif --out out --count 3 --table --overwrite")
    assert (status, get_modification_times("out")) == (expected_status, before)
    assert ("Full: 'out/a_table.csv'" in output) == (status == 1)
    assert not list_names("out", ".draft-*")


def test_new_labels_are_kept_if_an_extra_fails(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "save_table", fail_with(MemoryError()))
        assert run("segment in/a.tif --out out --table")[0] == 1
    before = get_modification_times("out")
    assert run("segment in/a.tif --out out --table")[0] == 0
    assert before["a_labels.tif"] == get_modification_times("out")["a_labels.tif"]
    assert_table_matches_labels("out/a")


def test_a_second_run_into_the_same_directory_is_refused(run):
    with lock_directory(Path("out")):
        status, output = run("segment in --out out")
    assert (status, "in use by another run" in output) == (2, True)
    assert run("segment in --out out")[0] == 0


def test_an_unwritable_directory_is_found_before_segmenting(run, monkeypatch):
    Path("out").mkdir()
    # File modes do not restrict a superuser.
    monkeypatch.setattr("tempfile.mkdtemp", fail_with(OSError(errno.EROFS, "Read-only")))
    monkeypatch.setattr(runner, "segment_file", fail_with(SystemExit))
    status, output = run("segment in --out out")
    assert (status, "Read-only: 'out'" in output) == (2, True)


def test_a_second_recipe_is_saved_beside_the_first(run):
    Path("first.toml").write_text("level = 0.1")
    Path("second.toml").write_text("level = 0.2")
    run("segment in/a.tif --out out --recipe first.toml")
    run("segment in/more --out out --recipe second.toml")
    assert [load_recipe(f"out/{name}.toml").level for name in ("recipe", "recipe_2")] == [0.1, 0.2]


def test_outputs_hold_no_directory_names(run, tmp_path):
    write_image("Doe_Jane/a.tif")
    Path("Doe_Jane/b.tif").write_text("not a TIFF")
    run(f"segment '{tmp_path / 'Doe_Jane'}' --out out --table --overlay --geojson")
    for path in filter(Path.is_file, Path("out").rglob("*")):
        text = str(path) + path.read_text("latin-1")
        assert "Doe_Jane" not in text
        assert tmp_path.name not in text


def test_a_manifest_of_version_1_resumes(run):
    def compute_digest(value):
        return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]

    source = Path("in/a.tif").resolve()
    stat = source.stat()
    digests = map(compute_digest, (source, [(stat.st_size, stat.st_mtime_ns)]))
    settings = "3aea82b9907076ed"  # as release 0.1.0 computed it for --count 3
    write_image("out/old_labels.tif", np.tri(64, dtype=np.uint8))
    shutil.copy(RELEASED_DIRECTORY / "classes.toml", "out/recipe.toml")
    line = json.dumps(["old", *digests, settings, "recipe.toml", "old_labels.tif"])
    Path("out/.napari-basins.jsonl").write_text("\n" + line)
    assert "other settings" in run("segment in/a.tif --out out --count 2")[1]
    assert "other settings" in run("segment in/a.tif --out out --count 3 --channel 0")[1]
    assert "1 skipped" in run("segment in/a.tif --out out --count 3 --recipe out/recipe.toml")[1]
    assert "1 skipped" in run("segment in/a.tif --out out --count 3")[1]
    assert "1 done" in run("segment in/a.tif --out out --count 3 --table")[1]
    assert [row["pixels"] for row in read_rows("out/measurements.csv")] == [str(64 * 65 // 2)]
