import dataclasses
import json
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from fuzzing import corrupt_bytes, mutate_json, rewrite_member
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import make_blobs

import napari_basins as nb
from napari_basins.io import records
from napari_basins.io.model.archive import compute_model_hash

IMAGE = make_blobs((48, 48), 6)[0]
FORMATS_PAGE = Path(__file__).parents[3] / "docs/formats.md"


@cache
def fit_model(preset):
    return nb.segment(IMAGE, preset).to_model()


@pytest.fixture
def path(tmp_path):
    fit_model("classes").save(tmp_path / "a.basins-model")
    return tmp_path / "a.basins-model"


def test_records_store_every_field_and_the_docs_list_every_key():
    page = FORMATS_PAGE.read_text("utf-8")
    for value_class, record_class in records._RECORD_CLASSES.items():
        keys = set(record_class.model_fields)
        assert [key for key in keys if f"`{key}`" not in page] == [], record_class
        if dataclasses.is_dataclass(value_class) and "build_value" not in vars(record_class):
            assert {field.name for field in dataclasses.fields(value_class)} == keys - {"kind"}


def test_a_file_holds_no_pickle_pixels_or_paths(path):
    with zipfile.ZipFile(path) as archive:
        assert path.parent.name not in archive.read("model.json").decode()
        for name in set(archive.namelist()) - {"model.json"}:
            assert np.load(archive.open(name), allow_pickle=False).size < IMAGE.size / 10


def test_the_hash_follows_the_content(path):
    model = fit_model("classes")
    assert compute_model_hash(nb.load_model(path)) == compute_model_hash(model)
    assert compute_model_hash(model.replace(merges={2: 1})) != compute_model_hash(model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, r"a\.basins-model has format version 2.*Update napari-basins"),
        ({"version": "1"}, "version must be a whole number"),
        ({"names": []}, r"a\.basins-model is .*damaged.*names"),
        ({"channel_count": 2}, "channel_count=2"),
        ({"count": 1}, "count=1"),
    ],
)
def test_a_wrong_value_is_named(path, changes, message):
    rewrite_member(path, "model.json", lambda text: json.dumps(json.loads(text) | changes))
    with pytest.raises(ValueError, match=message):
        nb.load_model(path)


def test_a_custom_attribute_cannot_be_saved(tmp_path):
    model = nb.segment(IMAGE, nb.Recipe(attributes=[np.median])).to_model()
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(tmp_path / "a.basins-model")
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(st.sampled_from(["classes", "nuclei", "dark-walls"]), st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_mutated_index_is_refused_or_runs(tmp_path, preset, data):
    path = tmp_path / "a.basins-model"
    fit_model(preset).save(path)
    rewrite_member(path, "model.json", lambda text: json.dumps(mutate_json(json.loads(text), data)))
    with suppress(ValueError):
        assert nb.segment(IMAGE, path).labels().shape == IMAGE.shape


@settings(max_examples=150)
@given(st.data())
def test_corrupt_bytes_are_refused_or_harmless(tmp_path, data):
    path = tmp_path / "a.basins-model"
    fit_model("classes").save(path)
    path.write_bytes(corrupt_bytes(path.read_bytes(), data))
    with suppress(ValueError):
        assert compute_model_hash(nb.load_model(path)) == compute_model_hash(fit_model("classes"))
