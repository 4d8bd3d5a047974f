"""What a batch does to each image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.image.maps import MapName, Maps
from ..core.pipeline.model import Model, RecipeOrModel, get_recipe
from ..core.pipeline.recipe import Recipe
from ..io.image_file import ImageFile
from ..io.recipes import serialize_recipe
from .chunked.labeling import is_large
from .frames import Frames
from .inputs import Input
from .maps import MapSource


@dataclass(frozen=True)
class Task:
    """A recipe or model, with the user's overrides and the outputs to write.

    Attributes
    ----------
    count : int or None
        By default the suggested count.
    axes, spacing
        Override those of each file. `spacing` is in the order [Z,] Y, X.
    extras : tuple of str
        The outputs besides the labels: "table", "overlay", "curve", "roi" or "geojson".
    chunk_side : int or None
        Also makes a small image go in chunks.
    scheduler : str or None
        The address of a dask.distributed cluster.
    tracks : bool
        Whether objects keep their labels from frame to frame.
    map_sources : mapping of str to MapSource
        The files of the "relief" and "foreground" maps.
    thresholds : mapping of str to float
        If not empty, replaces `Model.thresholds`.
    """

    recipe_or_model: RecipeOrModel
    count: int | None = None
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    extras: tuple[str, ...] = ()
    chunk_side: int | None = None
    scheduler: str | None = None
    tracks: bool = False
    map_sources: Mapping[MapName, MapSource] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model and (self.count or "curve" in self.extras):
            raise ValueError("A model or workspace has its own cut. Omit --count and --curve.")
        if self.tracks and self.recipe_or_model.finds_classes:
            raise ValueError("--track links objects, not classes. Choose a recipe such as nuclei.")

    @property
    def recipe(self) -> Recipe:
        """The recipe, or that of the model."""
        return get_recipe(self.recipe_or_model)

    @property
    def model(self) -> Model | None:
        """The model, or None for a recipe."""
        return self.recipe_or_model if isinstance(self.recipe_or_model, Model) else None

    def get_thresholds(self) -> Mapping[str, float]:
        """Return the value from which an object is positive, by column."""
        return self.thresholds or (self.model.thresholds if self.model else {})

    def get_output_kinds(self) -> set[str]:
        """Return the keys in `OUTPUT_TEMPLATES` of the files to write for each image."""
        kinds = {"labels", *self.extras}
        if "table" in kinds:
            kinds.add("summary")
        if self.can_write("nuclei"):
            kinds.add("nuclei")
        return kinds

    def can_write(self, kind: str) -> bool:
        """Return whether the recipe or model can give an output of this kind."""
        if kind == "nuclei":
            return self.recipe.method_spec.finds_nuclei
        return kind != "curve" or self.model is None

    def get_resume_key(self) -> list[Any]:
        """Return all that decides the labels but the input's files, as JSON values."""
        method: Any = serialize_recipe(self.recipe)
        if self.model:
            from ..io.model.archive import compute_model_hash  # pydantic is slow to import

            method = compute_model_hash(self.model)
        map_channels = {name: source.channel for name, source in sorted(self.map_sources.items())}
        options = [self.count, self.axes, self.spacing, self.chunk_side, self.tracks]
        return [method, *options, map_channels]

    def read_image(self, item: Input) -> ImageFile:
        """Read an input with the user's axes and spacing."""
        image = item.read_image(self.axes)
        if not self.spacing:
            return image
        steps = dict(zip("XYZ", reversed(self.spacing), strict=False))
        file_order = [steps[axis] for axis in image.axes if axis in steps]
        return image.with_spacing(
            file_order if len(file_order) == len(self.spacing) else self.spacing
        )

    def read_maps(self, item: Input, image: ImageFile) -> Maps:
        """Read the maps of an input onto the grid of `image`, in its standard layout."""
        return {name: source.read_map(item, image) for name, source in self.map_sources.items()}

    def uses_chunks(self, image: ImageFile) -> bool:
        """Return whether `image` is processed in chunks."""
        frames = Frames(image)
        return bool(self.chunk_side) or is_large(frames[frames.first_index])
