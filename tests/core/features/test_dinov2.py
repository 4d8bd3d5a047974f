"""DINOv2 features, with the real network."""

import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import dask.array
import numpy as np
import pytest
from textures import draw_strokes, make_textures

import napari_basins as nb
from napari_basins.core.basins.oversegmentation import Oversegmentation
from napari_basins.core.features import dinov2
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.runtime.progress import ProgressMonitor, use_monitor

RECIPE = nb.Recipe.preset("classes").replace(features="dinov2")


@pytest.fixture
def network():
    pytest.importorskip("transformers")
    return dinov2._load_network(None)


def embed_patches(image):
    oversegmentation = Oversegmentation(image, image, np.ones(image.grid_shape, np.int32))
    return dinov2.embed_basins(oversegmentation).patches


def test_patches_equal_the_network_on_standardized_input(network):
    import torch

    rgb = np.random.default_rng(0).uniform(0, 255, (42, 56, 3)).astype(np.float32)
    inputs = (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        batch = torch.tensor(inputs, dtype=torch.float32).permute(2, 0, 1)[None]
        expected = network(batch.to(network.device)).last_hidden_state[0, 1:].cpu().numpy()
    patches = embed_patches(MultichannelImage.from_array(rgb, -1).to_float())
    np.testing.assert_allclose(patches, expected, atol=1e-2)


def test_a_chunk_has_the_embeddings_of_its_frame(network):
    values = np.random.default_rng(0).uniform(0, 255, (14, 1800)).astype(np.float32)
    image = MultichannelImage.from_array(values)
    start = 201
    chunk = image.crop((slice(None), slice(None), slice(start, None)))
    count = (1800 - start - dinov2.CHUNK_MARGIN) // 14
    np.testing.assert_allclose(
        embed_patches(chunk)[-count:], embed_patches(replace(image))[-count:], atol=1e-4
    )


def test_taught_model_reopens_and_holds_no_path(network, tmp_path, monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    assert not dinov2.needs_download()
    directory = Path(try_to_load_from_cache(dinov2.REPOSITORY, "config.json")).parent
    monkeypatch.setenv(dinov2.DIRECTORY_VARIABLE, str(directory))
    image, truth = make_textures((100, 150), seed=0)
    stages = []
    with use_monitor(ProgressMonitor(on_progress=lambda stage, fraction: stages.append(stage))):
        model = nb.fit_model(image, draw_strokes(truth), RECIPE)
    assert "Computing DINOv2 features" in stages
    path = tmp_path / "deep.basins-model"
    model.save(path)
    assert directory.name.encode() not in zipfile.ZipFile(path).read("model.json")
    other_image, other_truth = make_textures((100, 150), seed=1)
    labels = nb.segment(other_image, path).labels()
    assert np.array_equal(labels, nb.segment(other_image, model).labels())
    assert (labels == other_truth).mean() > 0.88


def test_chunks_agree_with_the_whole_image(network):
    image, truth = make_textures((56, 150), seed=0)
    model = nb.fit_model(image, draw_strokes(truth), RECIPE)
    wide_image, _ = make_textures((56, 2 * dinov2.CHUNK_MARGIN + 600), seed=1)
    chunked = nb.segment(dask.array.from_array(wide_image), model, chunk=500).labels().compute()
    assert (chunked == nb.segment(wide_image, model).labels()).mean() >= 0.995


def test_volume_with_four_channels_is_learned(network):
    image, truth = make_textures((2, 42, 112), seed=0)
    channels = np.stack([np.zeros_like(image)] * 3 + [image]).astype(">u2") * 200
    strokes = np.zeros_like(truth)
    strokes[0] = draw_strokes(truth[0])
    model = nb.fit_model(channels, strokes, RECIPE, channel_axis=0)
    assert model.classifier.probe.weights.shape == (768, 2)
    assert (nb.segment(channels, model, channel_axis=0).labels() == truth).mean() > 0.85


def test_clustering_separates_textures_of_equal_brightness(network, tmp_path):
    image, truth = make_textures((140, 196), seed=0)
    result = nb.segment(image, RECIPE)
    agreement = (result.labels(2) == truth).mean()
    assert max(agreement, 1 - agreement) > 0.88
    result.to_model(2).save(tmp_path / "cut.basins-model")
    labels = nb.segment(image, tmp_path / "cut.basins-model").labels()
    assert np.array_equal(labels, result.labels(2))


def test_empty_cache_needs_a_download(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert dinov2.needs_download()


def test_directory_without_the_network_is_refused(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setenv(dinov2.DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(ValueError, match=r"must be a directory with config\.json"):
        nb.segment(np.eye(20), RECIPE)


def test_error_without_the_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(dinov2, "_load_network", dinov2._load_network.__wrapped__)
    with pytest.raises(ImportError, match=r'pip install "napari-basins\[deep\]"'):
        nb.segment(np.eye(20), RECIPE)


@pytest.mark.parametrize("changes", [{"lab": True}, {"normalize": False}])
def test_recipe_refuses_input_that_the_network_was_not_trained_on(changes):
    with pytest.raises(ValueError, match="needs normalize=True and lab=False"):
        RECIPE.replace(**changes)
