import os
import threading

import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
import tifffile
from distributed import Client, LocalCluster
from phantoms import make_blobs, make_patchwork
from scipy import ndimage
from skimage.measure import regionprops_table
from skimage.segmentation import find_boundaries

import napari_basins as nb
from napari_basins.batch import sampling
from napari_basins.batch.chunked import labeling, measuring
from napari_basins.batch.frames import Frame
from napari_basins.cli import main
from napari_basins.core.pipeline.segmentation import segment_image
from napari_basins.io.image_file import ImageFile


def compute_f1(labels, truth):
    return nb.compare(labels, truth, scores=["object F1"])["object F1"]


@pytest.mark.parametrize(
    ("shape", "is_rgb"), [((300, 333), False), ((300, 333), True), ((50, 90, 100), False)]
)
def test_chunked_classes_agree_with_those_in_memory(shape, is_rgb):
    image = make_patchwork(4, 0, shape, is_rgb)[0]
    axis = -1 if is_rgb else None
    lazy = nb.segment(da.from_array(image, 77), channel_axis=axis, chunk=shape[0] // 3 + 20).labels(
        4
    )
    assert isinstance(lazy, da.Array)
    assert (lazy.compute() == nb.segment(image, channel_axis=axis).labels(4)).mean() > 0.99


@pytest.mark.parametrize("shape", [(400, 391), (60, 130, 130)])
def test_nuclei_across_chunks_get_one_label(shape):
    image = make_blobs(shape, 7)[0]
    labels = nb.segment(da.from_array(image), "nuclei", chunk=50).labels().compute()
    assert compute_f1(labels, nb.segment(image, "nuclei").labels()) == 1
    assert np.unique(labels).tolist() == list(range(labels.max() + 1))


def test_cells_across_chunks_get_one_label(rng):
    truth = make_patchwork(60, 0, (500, 500), patches_per_class=1)[1]
    image = rng.normal(ndimage.gaussian_filter(100.0 * find_boundaries(truth), 0.7), 4)
    assert (
        compute_f1(
            nb.segment(da.from_array(image), "bright-walls", chunk=130).labels().compute(), truth
        )
        > 0.97
    )


def test_chunks_outside_the_mask_are_empty():
    image = make_patchwork(3, 0, (300, 300))[0]
    mask = np.indices((300, 300))[0] > 200
    assert np.array_equal(
        nb.segment(da.from_array(image), mask=mask, chunk=64).labels().compute() > 0, mask
    )


@pytest.mark.parametrize("preset", ["ncut", "regions"])
def test_presets_that_need_the_whole_image_say_so_before_reading(preset):
    unreadable = da.zeros((10**5, 10**5)).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match="cannot work in chunks"):
        nb.segment(unreadable, preset)


def test_the_sample_is_spread_and_bounded():
    rows = np.broadcast_to(np.arange(10**5, dtype=np.int32)[:, None], (1, 10**5, 10**5))
    sample = sampling.sample_frames([Frame(rows)], finds_classes=True).values[:, 0]
    assert sampling.MAX_SAMPLE_PIXELS / 2 < sample.size <= sampling.MAX_SAMPLE_PIXELS
    assert sample.min() < 10_000 < 90_000 < sample.max()


def test_a_large_file_goes_in_chunks_by_default(tmp_path, monkeypatch):
    image = make_blobs((300, 300))[0].clip(0).astype(np.uint8)
    path = tmp_path / "a.ome.zarr"
    nb.write_labels(path, image, ImageFile.from_array(image, "YX", (2, 2), "µm"))
    monkeypatch.setattr(labeling, "LARGE_PIXELS", 1000)
    monkeypatch.setitem(labeling.CHUNK_SIDES, 2, 128)
    monkeypatch.setattr(measuring, "TILE_PIXELS", 10_000)
    chunk_shapes = []

    def record_chunk(chunk, model):
        chunk_shapes.append(chunk.shape)
        return segment_image(chunk, model)

    monkeypatch.setattr(labeling, "segment_image", record_chunk)
    options = ["--recipe=nuclei", "--table", "--overlay", "--geojson", f"--out={tmp_path}/out"]
    assert main(["segment", str(path), *options]) == 0
    assert len(chunk_shapes) >= 4

    written = nb.read(tmp_path / "out/a_labels.ome.zarr")
    labels = np.asarray(written.data)
    assert (written.spacing, written.unit) == ((2, 2), "µm")
    assert compute_f1(labels, nb.segment(image, "nuclei").labels()) == 1
    table = pd.read_csv(tmp_path / "out/a_table.csv")
    properties = ["label", "area", "centroid", "intensity_mean", "intensity_median", "solidity"]
    for name, column in regionprops_table(labels, image, properties, spacing=2).items():
        np.testing.assert_allclose(table[name], column, rtol=1e-6, err_msg=name)


def test_frames_share_their_classes(tmp_path):
    levels = np.array([[20, 20, 20, 120], [220, 220, 120, 20], [120, 120, 120, 220]])
    frames = levels.repeat(20, 1)[:, None].repeat(40, 1).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    assert main(["segment", str(tmp_path / "a.tif"), "--count=3", f"--out={tmp_path}/out"]) == 0
    labels = tifffile.imread(tmp_path / "out/a_labels.tif")[:, 20, 10::20]
    assert len(set(zip(levels.flat, labels.flat, strict=True))) == len(set(labels.flat)) == 3


@pytest.mark.filterwarnings("ignore")  # of the lost worker
@pytest.mark.parametrize("preset", ["classes", "nuclei"])
def test_a_cluster_that_loses_a_worker_gives_the_labels_of_threads(preset, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", make_blobs((448, 448))[0])
    command = ["segment", str(tmp_path / "a.tif"), f"--recipe={preset}", "--chunk=64"]
    assert main([*command, f"--out={tmp_path}/threads"]) == 0
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        worker_pid = next(iter(client.run(os.getpid).values()))
        killed = []
        ended = threading.Event()

        def kill_worker_midway():
            while not killed and not ended.wait(0.002):
                tasks = list(cluster.scheduler.tasks.values())
                if 20 < sum(task.state == "memory" for task in tasks) < len(tasks):
                    killed.append(psutil.Process(worker_pid).kill())

        (killer := threading.Thread(target=kill_worker_midway)).start()
        status = main(
            [*command, f"--out={tmp_path}/cluster", f"--scheduler={cluster.scheduler_address}"]
        )
        ended.set()
        killer.join()
    assert (status, len(killed)) == (0, 1)
    expected, labels = (
        nb.read(tmp_path / name / "a_labels.ome.zarr").data for name in ("threads", "cluster")
    )
    assert np.array_equal(labels, expected)
