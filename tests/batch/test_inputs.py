from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from command_line import draw_disks, list_names, render_labels, write_image
from phantoms import make_patchwork


def list_label_shapes():
    return [tifffile.imread(path).shape for path in sorted(Path("out").glob("*_labels.tif"))]


def test_skipped_files_are_named_but_detached_pixel_data_is_not(run):
    write_image("in/a.tif")
    sitk.WriteImage(sitk.GetImageFromArray(make_patchwork(2, 0, (20, 20))[0]), "in/b.mhd")
    Path("in/scan.oib").write_bytes(b"vendor")
    Path("in/link").symlink_to(".")
    status, output = run("segment in --out out")
    assert (status, "scan.oib" in output, "link" in output) == (0, True, True)
    assert "b.raw" not in output


def test_outputs_are_not_taken_as_inputs(run):
    write_image("in/a.tif")
    write_image("in/b_nuclei.tif")
    run("segment in --out in --table --overlay")
    output = run("segment in --out in/other")[1]
    assert list_names("in/other", "*.tif") == ["a_labels.tif", "b_nuclei_labels.tif"]
    assert "Skipped" not in output


@pytest.mark.parametrize(
    ("options", "expected_status", "expected_widths"),
    [("", 0, [30, 40, 50]), ("--series 2 0", 0, [30, 50]), ("--series 1 7", 1, [40])],
)
def test_series_are_selected(run, options, expected_status, expected_widths):
    with tifffile.TiffWriter("a.ome.tif") as writer:
        for width in (30, 40, 50):
            writer.write(make_patchwork(2, 0, (24, width))[0], metadata={"axes": "YX"})
    assert run(f"segment a.ome.tif --out out {options}")[0] == expected_status
    assert list_label_shapes() == [(24, width) for width in expected_widths]


@pytest.mark.parametrize(
    ("shape", "options", "expected_shapes"),
    [
        ((24, 32), "", [(24, 32)] * 3),
        ((24, 32), "--axes ZYX", [(3, 24, 32)]),
        ((24, 32), "--axes TYX", [(3, 24, 32)]),
        ((6, 24, 32), "--axes ZYX", [(6, 24, 32)] * 3),
        ((3, 24, 32), "--axes ZYX", [(3, 24, 32)] * 3),
    ],
)
def test_numbered_files_are_stacked_only_if_axes_has_one_more(run, shape, options, expected_shapes):
    for number in range(3):
        pixels = render_labels(np.broadcast_to(draw_disks([(12, 12)], shape[-2:]), shape), number)
        write_image(f"in/z{number}.tif", pixels)
    assert run(f"segment in --out out --count 2 {options}")[0] == 0
    assert list_label_shapes() == expected_shapes
