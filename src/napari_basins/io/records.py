"""Records: the stored keys of an object, written out apart from its class."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError

from ..core.pipeline.recipe import Recipe
from ..core.runtime.compilation import Array
from .recipes import deserialize_recipe, serialize_recipe

_RECORD_CLASSES: dict[type, type[Record]] = {}


class Record(BaseModel):
    """The schema of a JSON object. Its fields are the stored keys.

    A subclass whose `value_class` is set stores instances of that class. Each key but "kind",
    which tells the members of a union apart, maps to the attribute of the same name. To rename an
    attribute, override `get_values` and `build_value`: the keys stay.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)
    value_class: ClassVar[type]

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "value_class" in vars(cls):
            _RECORD_CLASSES[cls.value_class] = cls

    @classmethod
    def get_values(cls, value: Any) -> dict[str, Any]:
        """Return what is stored of an instance of `value_class`, by key."""
        return {
            key: field.default if key == "kind" else getattr(value, key)
            for key, field in cls.model_fields.items()
        }

    def build_value(self) -> Any:
        """Return the instance of `value_class` that this record describes."""
        return self.value_class(**{key: _build_item(item) for key, item in self if key != "kind"})


def serialize_value(value: Any) -> Any:
    """Return `value` as dictionaries, lists, scalars and arrays."""
    if record_class := _RECORD_CLASSES.get(type(value)):
        return serialize_value(record_class.get_values(value))
    if isinstance(value, Recipe):
        return serialize_recipe(value)
    if isinstance(value, Mapping):
        return {key: serialize_value(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [serialize_value(item) for item in value]
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    raise ValueError(f"{value!r} cannot be saved: no file format stores it.")


def validate_record[R: Record](record_class: type[R], data: Any) -> R:
    """Validate `data`; the ValueError names the first offending key."""
    try:
        return record_class.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or 'index'}: {message}.") from None


def require_array(dtype: DTypeLike, ndim: int) -> PlainValidator:
    """Return the validator of a finite array, which it converts to a contiguous `dtype` array."""

    def validate_array(array: Any) -> Array:
        if not isinstance(array, np.ndarray) or array.ndim != ndim:
            raise ValueError(f"must be an array with {ndim} axes")
        if not np.can_cast(array.dtype, dtype, "same_kind") or not np.isfinite(array).all():
            raise ValueError(f"must hold finite {np.dtype(dtype)} values")
        return np.ascontiguousarray(array, dtype)

    return PlainValidator(validate_array)


def _validate_recipe(table: Any) -> Recipe:
    if not isinstance(table, dict):
        raise ValueError("must be an object of recipe parameters")
    return deserialize_recipe(table)


def _build_item(item: Any) -> Any:
    if isinstance(item, Record):
        return item.build_value()
    return tuple(map(_build_item, item)) if isinstance(item, tuple) else item


StoredRecipe = Annotated[Recipe, PlainValidator(_validate_recipe)]
