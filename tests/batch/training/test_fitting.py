import numpy as np
import pytest
import tifffile
from command_line import read_rows, write_image
from phantoms import make_blobs, make_patchwork

import napari_basins as nb


@pytest.mark.parametrize(("preset", "option"), [("classes", "--like"), ("nuclei", "--recipe")])
def test_a_saved_model_reproduces_the_labels(run, preset, option):
    image = write_image("a.tif", make_blobs((64, 64))[0])
    assert run(f"fit a.tif --recipe {preset} --count 3 --out models/a.basins-model")[0] == 0
    assert run(f"segment a.tif {option} models/a.basins-model --out out")[0] == 0
    expected = nb.segment(image, preset).labels(3)
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), expected)
    assert "--overwrite" in run("fit a.tif --out models/a.basins-model")[1]


def test_images_of_different_sizes_share_named_classes(run):
    for name, levels, height in (("a", [20, 120], 40), ("b", [220, 120], 50)):
        write_image(f"in/{name}.tif", np.kron(np.uint8([levels]), np.ones((height, 30), np.uint8)))
    assert run("fit in --count 3 --names 1=A 2=B 3=C --out a.basins-model")[0] == 0
    run("segment in --like a.basins-model --table --out out")
    first, second = (tifffile.imread(f"out/{name}_labels.tif")[0, [0, -1]] for name in "ab")
    assert first[1] == second[1]
    assert len({*first, *second}) == 3
    for row in read_rows("out/summary.csv"):
        assert sorted(float(row[f"area_fraction_{name}"]) for name in "ABC") == [0, 0.5, 0.5]
    assert "class label is 3" in run("fit in --count 3 --names 4=D --out b.basins-model")[1]


def test_strokes_in_files_teach_the_model_of_the_api(run):
    image, truth = make_patchwork(3, 0, (64, 64))
    strokes = np.uint8(2 * truth * (np.indices(truth.shape)[0] % 16 == 8))
    write_image("in/a.tif", image)
    write_image("in/b.tif", seed=1)
    write_image("strokes/a.tif", strokes)
    assert run("fit in --labels strokes --out a.basins-model")[0] == 0
    labels = nb.segment(image, "a.basins-model").labels()
    np.testing.assert_array_equal(labels, nb.segment(image, nb.fit_model(image, strokes)).labels())
    assert (labels == 2 * truth).mean() > 0.9
