from contextlib import suppress

import numpy as np
import pytest
from fuzzing import REPLACEMENTS, corrupt_bytes
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_basins as nb
from napari_basins.core.pipeline.presets import PRESETS
from napari_basins.core.pipeline.recipe import PARAMETERS
from napari_basins.io.recipes import deserialize_recipe, format_recipe, load_recipe, save_recipe


@pytest.fixture
def load_text(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "a.toml").write_bytes(text.encode(encoding))
        return load_recipe(tmp_path / "a.toml")

    return load


@pytest.mark.parametrize("preset", PRESETS)
def test_a_recipe_survives_its_file(tmp_path, preset):
    recipe = nb.Recipe.preset(preset).replace(level=0.123, attributes=["min", "max"])
    save_recipe(recipe, tmp_path / "a.toml")
    assert load_recipe(tmp_path / "a.toml") == recipe


def test_a_file_as_users_type_it(load_text):
    text = '\ufeffmetric = "Bray_Curtis "\r\nattributes = "max"\r\nmin_size = 5.0\r\nlevel = 0'
    assert load_text(text) == nb.Recipe(
        metric="bray-curtis", attributes=["max"], min_size=5, level=0
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("levle = 0.1", "'levle'. Did you mean level?"),
        ('linkage = "wart"', "single, complete, average, ward, not 'wart'"),
        ("level = 10", "level must be a number from 0 to 1"),
        ("level = nan", "level must be"),
        ("", "is empty"),
        ("iterations = true", "iterations must be a whole number"),
        ("level = 0,1", "line 1"),
        ("version = 2", "Update napari-basins"),
        ('preset = "tissue"', "Choose from: classes"),
    ],
)
def test_a_mistake_is_named(load_text, text, message):
    with pytest.raises(ValueError, match=f"a.toml: .*{message}"):
        load_text(text)


@pytest.mark.parametrize("depth", [400, 10_000, 200_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{a=", "}"), (".a", "")])
def test_deep_nesting_is_refused(load_text, opening, closing, depth):
    text = f"level = {opening * depth}1{closing * depth}" if closing else f"a{opening * depth} = 1"
    with pytest.raises(ValueError, match=r"^a\.toml: "):
        load_text(text)


def test_another_encoding_is_named(load_text):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        load_text("level = 0.1", "utf-16")


def test_a_function_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="own attribute"):
        save_recipe(nb.Recipe(attributes=[np.median]), tmp_path / "a.toml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [*PARAMETERS, "preset", "version"])
def test_any_value_is_refused_by_name_or_round_trips(name, load_text):
    for value in REPLACEMENTS:
        try:
            recipe = deserialize_recipe({name: value})
        except ValueError as error:
            assert name in str(error)  # noqa: PT017
        else:
            assert load_text(format_recipe(recipe)) == recipe


@settings(max_examples=200)
@given(st.data())
def test_corrupt_bytes_are_refused_or_give_a_recipe(tmp_path, data):
    (tmp_path / "a.toml").write_bytes(corrupt_bytes(format_recipe(nb.Recipe()).encode(), data))
    with suppress(ValueError):
        assert isinstance(load_recipe(tmp_path / "a.toml"), nb.Recipe)
