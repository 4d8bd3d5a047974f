"""Reading and writing model files. docs/formats.md describes the format."""

import hashlib
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from ...core.image.maps import MapName
from ...core.pipeline.model import Model
from ..array_archive import encode_index, open_archive, write_archive
from ..atomic import PathLike
from ..records import Record, StoredRecipe, serialize_value, validate_record
from .classifier_records import ClassifierRecord
from .fitted_records import FittedRecord

VERSION = 1
SUFFIX = ".basins-model"

type Label = Annotated[int, Field(ge=0, lt=2**31)]


class ModelRecord(Record):
    value_class = Model
    recipe: StoredRecipe
    fitted: FittedRecord
    channel_count: PositiveInt
    is_rgb: bool | None
    fingerprint: str | None
    count: Label
    classifier: ClassifierRecord | None
    cut_height: float | None
    merges: dict[Label, Label]
    names: dict[Label, str]
    thresholds: dict[str, float]
    map_names: tuple[MapName, ...]

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        if self.is_rgb and self.channel_count != 3:
            raise ValueError(f"is_rgb needs 3 channels, not {self.channel_count}")
        if self.classifier:
            self.classifier.check_model(self.channel_count, self.count)
        self.fitted.check_model(self.recipe, self.channel_count)
        return self


def serialize_model(model: Model) -> dict[str, Any]:
    """Return the index of a model file, with its arrays in place."""
    return {"version": VERSION} | serialize_value(model)


def deserialize_model(index: dict[str, Any]) -> Model:
    """Validate what `serialize_model` returned, and build the model."""
    data = {key: value for key, value in index.items() if key != "version"}
    return validate_record(ModelRecord, data).build_value()


def save_model(model: Model, path: PathLike) -> None:
    """Write a model file. An existing file is replaced atomically."""
    write_archive(path, "model", serialize_model(model))


def read_model(path: PathLike) -> Model:
    """Read a model file; errors name the file and the cause."""
    with open_archive(path, "model", VERSION) as reader:
        return deserialize_model(reader.load_arrays(reader.index))


def compute_model_hash(model: Model) -> str:
    """Return the SHA-256 of a model's serialized content."""
    text, arrays = encode_index(serialize_model(model))
    digest = hashlib.sha256(text.encode())
    for array in arrays.values():
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
