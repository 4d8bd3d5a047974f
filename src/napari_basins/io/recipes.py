"""Recipes as TOML."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from ..core.pipeline.recipe import PARAMETERS, Recipe
from .atomic import PathLike, atomic_write

VERSION = 1

_MAX_FILE_BYTES = 1 << 16  # tomllib's memory grows quadratically with the depth of a dotted key


def load_recipe(path: PathLike) -> Recipe:
    """Read a recipe. A ValueError names the file and the cause."""
    with Path(path).open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    try:
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"a recipe has at most {_MAX_FILE_BYTES:,} bytes, but this is larger.")
        return deserialize_recipe(tomllib.loads(content.decode("utf-8-sig")))
    except RecursionError:
        raise ValueError(f"{Path(path).name}: its values are nested too deeply.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{Path(path).name} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from None


def save_recipe(recipe: Recipe, path: PathLike) -> None:
    """Write a recipe to a file."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(format_recipe(recipe), encoding="utf-8")


def format_recipe(recipe: Recipe) -> str:
    """Return TOML with every parameter, so that a changed default does not affect it."""
    return tomli_w.dumps(serialize_recipe(recipe))


def serialize_recipe(recipe: Recipe) -> dict[str, Any]:
    """Return a recipe as plain values. TOML has no None, so each parameter has a keyword for it."""
    if any(map(callable, recipe.attributes)):
        raise ValueError("A recipe with your own attribute function cannot be saved.")
    return {"version": VERSION} | {
        name: PARAMETERS[name].none_keyword if value is None else value
        for name, value in recipe.get_settings().items()
    }


def deserialize_recipe(table: dict[str, Any]) -> Recipe:
    """Return the recipe that `serialize_recipe` converted to `table`."""
    if not table:
        raise ValueError('the recipe is empty. Write at least a line like preset = "classes".')
    settings = dict(table)
    if (version := settings.pop("version", VERSION)) != VERSION:
        raise ValueError(
            f"the recipe has version {version!r}, but this napari-basins reads version {VERSION}. "
            "Update napari-basins."
        )
    return Recipe.from_settings(settings)
