"""The recipes that are saved beside a batch's outputs."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from ..core.pipeline.presets import PRESETS
from ..core.pipeline.recipe import Recipe
from ..io.recipes import format_recipe, load_recipe
from .checksums import compute_digest
from .manifest import Manifest
from .naming import generate_numbered_names
from .task import Task


def choose_recipe_file(recipe: Recipe, manifest: Manifest, replaced_names: Collection[str]) -> str:
    """Return the name of a file that holds `recipe`, or that it may be saved to.

    An earlier recipe is replaced only if all outputs that it made are in `replaced_names`.
    """
    entries = manifest.entries.values()
    kept_names = manifest.entries.keys() - replaced_names
    required_files = {entry.recipe_file for entry in entries if entry.name in kept_names}
    obsolete_files = {entry.recipe_file for entry in entries} - required_files
    for name in generate_numbered_names("recipe"):
        path = manifest.directory / f"{name}.toml"
        if not path.exists() or path.name in obsolete_files or is_recipe_saved(recipe, path):
            break
    return path.name


def is_recipe_saved(recipe: Recipe, path: Path) -> bool:
    """Return whether `path` exists and holds exactly the TOML of `recipe`."""
    return path.exists() and path.read_text("utf-8", "replace") == format_recipe(recipe)


def compute_version_1_settings(task: Task, recipe_path: Path) -> str:
    """Return the settings digest that a manifest of version 1 has for `task`; empty if none can.

    It covered the recipe parameters of that time, which the saved recipe lists. Later parameters
    are unchanged if the task has the saved recipe or a preset.
    """
    if task.model or task.tracks or task.map_sources or not recipe_path.exists():
        return ""
    recipe = task.recipe
    if recipe not in (load_recipe(recipe_path), *map(Recipe.preset, PRESETS)):
        return ""
    names = tomllib.loads(recipe_path.read_text("utf-8"))
    settings = recipe.get_settings()
    arguments = ", ".join(f"{name}={settings[name]!r}" for name in names if name in settings)
    options = (task.count, task.axes, task.spacing, None, task.chunk_side)
    return compute_digest((_Verbatim(f"Recipe({arguments})"), *options))


class _Verbatim(str):
    """A string whose `repr` has no quotes."""

    __repr__ = str.__str__
