"""The recipe or model of a queue, which is kept beside its annotations."""

from pathlib import Path

from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.recipe import Recipe
from ...core.runtime.progress import emit_warning
from ...io.loading import resolve_recipe_or_model
from ...io.model.archive import save_model
from ...io.recipes import save_recipe

_MODEL_NAME = "settings.basins-model"
_RECIPE_NAME = "settings.toml"


def save_settings(method: RecipeOrModel, directory: Path) -> None:
    """Replace the settings in an annotation `directory`."""
    if isinstance(method, Model):
        save_model(method, directory / _MODEL_NAME)
        (directory / _RECIPE_NAME).unlink(missing_ok=True)
    else:
        save_recipe(method, directory / _RECIPE_NAME)
        (directory / _MODEL_NAME).unlink(missing_ok=True)


def load_settings(directory: Path, chosen: Recipe) -> RecipeOrModel | None:
    """Return the settings in `directory`, unless the user has `chosen` others than the default."""
    paths = (directory / name for name in (_MODEL_NAME, _RECIPE_NAME))
    if (path := next(filter(Path.exists, paths), None)) is None:
        return None
    try:
        method = resolve_recipe_or_model(path)
    except (OSError, ValueError) as error:
        emit_warning(f"The folder's settings are not used. {error}")
        return None
    return method if chosen in (Recipe(), get_recipe(method)) else None
