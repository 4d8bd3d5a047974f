"""Failed, interrupted and concurrent writes."""

import errno
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import napari_basins as nb
from napari_basins.io.atomic import atomic_write, check_writable
from napari_basins.io.image_file import ImageFile

resource = pytest.importorskip("resource")

# The process ends without cleaning up, between the two renames that replace a directory.
KILLED_WRITER = """
import os, pathlib, sys
from napari_basins.io.atomic import atomic_write
pathlib.Path.replace = lambda *_: os._exit(9)
with atomic_write(sys.argv[1]) as path:
    path.mkdir()
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_an_existing_file_keeps_its_mode(tmp_path):
    target = tmp_path / "a.txt"
    target.touch(0o600)
    with atomic_write(target) as path:
        path.write_text("new")
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_errors_name_the_target(tmp_path):
    with pytest.raises(FileNotFoundError) as caught, atomic_write(tmp_path / "absent/a.txt"):
        pass
    assert caught.value.filename == str(tmp_path / "absent/a.txt")
    with pytest.raises(FileNotFoundError, match="absent'"):
        check_writable(tmp_path / "absent")


def test_the_next_write_cleans_up_after_a_kill(tmp_path):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr/previous").touch()
    process = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "a.zarr"])
    assert process.returncode == 9
    assert "a.zarr" not in list_names(tmp_path)
    check_writable(tmp_path)
    assert list_names(tmp_path) == ["a.zarr"]
    assert list_names(tmp_path / "a.zarr") == ["previous"]


def test_a_running_write_is_not_cleaned_up(tmp_path):
    with atomic_write(tmp_path / "a") as first:
        first.write_text("a")
        with atomic_write(tmp_path / "b") as second:
            second.write_text("b")
    assert list_names(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz", ".tif", ".zip"])
def test_a_write_that_fails_in_its_last_bytes_keeps_the_previous_file(tmp_path, rng, suffix):
    image = ImageFile.from_array(rng.integers(0, 3, (3, 20, 20)), "ZYX")
    target = tmp_path / f"a{suffix}"
    nb.write_labels(target, image.data, image)
    content = target.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) - 10, limits[1]))
    try:
        with pytest.raises(OSError, match=target.name) as caught:
            nb.write_labels(target, np.array(image.data), image)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(target))
    assert (list_names(tmp_path), target.read_bytes()) == ([target.name], content)
