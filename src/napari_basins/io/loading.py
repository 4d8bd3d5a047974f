"""From what a user passes as a recipe to a `Recipe` or a `Model`."""

import zipfile
from pathlib import Path

from ..core.pipeline.model import Model, RecipeOrModel
from ..core.pipeline.presets import PRESETS
from ..core.pipeline.recipe import Recipe
from .atomic import PathLike
from .formats.registry import get_suffix
from .recipes import load_recipe

_ARCHIVE_SUFFIXES = (".basins", ".basins-model")


def resolve_recipe_or_model(source: RecipeOrModel | PathLike) -> RecipeOrModel:
    """Resolve a preset's name, or the path of a recipe, a model or a workspace."""
    if isinstance(source, Recipe | Model):
        return source
    if source in PRESETS:
        return Recipe.preset(str(source))
    path = Path(source)
    if not path.is_file():
        raise ValueError(
            f"{str(source)!r} is not a recipe file, a model file or a preset. "
            f"The presets are: {', '.join(PRESETS)}."
        )
    is_archive = path.suffix.lower() in _ARCHIVE_SUFFIXES or zipfile.is_zipfile(path)
    if is_archive:
        return load_model(path)
    try:
        return load_recipe(path)
    except ValueError:
        if get_suffix(path):
            raise ValueError(f"{path.name} is an image, not a recipe or a model.") from None
        raise


def load_model(path: PathLike) -> Model:
    """Read a `.basins-model` file, or the model of a `.basins` workspace.

    Parameters
    ----------
    path : path

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the file is damaged, is from a later release, or is a workspace without a result.
    """
    # Imported here: a run from a recipe does not pay for pydantic.
    from .model.archive import read_model
    from .workspace.archive import is_workspace, read_workspace_model

    return read_workspace_model(path) if is_workspace(path) else read_model(path)
