import numpy as np
import pytest
import tifffile
from command_line import draw_disks, read_rows, render_labels, write_image

import napari_basins as nb


def test_tracking_keeps_labels_and_records_the_parent(run):
    frames = [draw_disks([(16 + 4 * t, 16), (34 - 3 * t, 64)], radius=9) for t in range(4)]
    frames.append(draw_disks([(32, 16)], radius=9) + draw_disks([(24, 55), (24, 73)]))
    write_image("a.tif", render_labels(np.stack(frames)), "TYX")
    assert run("segment a.tif --out out --recipe nuclei --track --table")[0] == 0
    labels = tifffile.imread("out/a_labels.tif")
    assert len({labels[t, 16 + 4 * t, 16] for t in range(5)}) == 1
    rows = read_rows("out/measurements.csv")
    assert [int(row["frame"]) for row in rows] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4]
    parents = {int(row["label"]): int(row["parent"]) for row in rows if row["parent"] != "0"}
    assert parents == dict.fromkeys(labels[4, 24, [55, 73]].tolist(), labels[0, 34, 64])
    assert [row["count"] for row in read_rows("out/summary.csv")] == ["2", "2", "2", "2", "3"]


def test_tracking_without_a_time_axis_names_the_axes(run):
    write_image("a.tif")
    status, output = run("segment a.tif --out out --recipe nuclei --track")
    assert (status, "the axes are YX" in output) == (1, True)


@pytest.mark.parametrize("options", ["", "--chunk 64"])
def test_cells_get_a_nucleus_file_and_compartment_columns(run, options):
    centers = [(20, 20), (40, 64)]
    nuclei = draw_disks(centers)
    image = render_labels(np.stack([draw_disks(centers, radius=15), nuclei]))
    write_image("a.tif", image, "CYX")
    assert (
        run(f"segment a.tif --out out --recipe cells --nuclear-channel 1 --table {options}")[0] == 0
    )
    suffix = "ome.zarr" if options else "tif"
    cells, found = (np.asarray(nb.read(f"out/a_{k}.{suffix}").data) for k in ("labels", "nuclei"))
    assert nb.compare(found, nuclei)["object F1"] == 1
    np.testing.assert_array_equal(found, cells * (found > 0))
    for row in read_rows("out/measurements.csv"):
        is_nucleus = found == int(row["label"])
        is_cytoplasm = (cells == int(row["label"])) & ~is_nucleus
        assert float(row["nucleus_area"]) == is_nucleus.sum()
        assert float(row["cytoplasm_intensity_mean-1"]) == pytest.approx(
            image[1][is_cytoplasm].mean()
        )
