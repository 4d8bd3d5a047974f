"""The declaration and validation of one recipe parameter."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

METADATA_KEY = "parameter"


class Channel:
    """The `kind` of a parameter that holds one channel index or name."""


class ChannelList:
    """The `kind` of a parameter that holds channel indices or names."""


@dataclass(frozen=True)
class Parameter:
    """One parameter of a recipe. Forms, TOML files and the docs derive from these.

    Attributes
    ----------
    stage : str
        The first stage that it affects.
    kind : type
        bool, int, float, str (one of `choices`), tuple (some of `choices`), `Channel` or
        `ChannelList`.
    label, help : str
        Shown in the panel.
    limits : (minimum, maximum)
    choices : collection of str
    none_keyword : str or None
        The word that stands for None, where None is allowed; TOML has no null.
    when : mapping
        The values that other parameters must have for this one to have an effect.
    """

    stage: str
    kind: type
    label: str
    help: str
    limits: tuple[float, float] = (0, 1)
    choices: Collection[str] = ()
    none_keyword: str | None = None
    when: Mapping[str, Collection[Any]] = field(default_factory=dict)

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `value` as a plain Python value, or raise an error that lists the allowed ones."""
        if self.none_keyword and (value is None or _fold_spelling(value) == self.none_keyword):
            return None
        try:
            return self._convert_value(value)
        except LookupError, TypeError, OverflowError:
            raise ValueError(f"{name} must be {self.describe_values()}, not {value!r}.") from None

    def describe_values(self) -> str:
        """Return the allowed values in words."""
        interval = "from {:,.10g} to {:,.10g}".format(*self.limits)
        description = {
            bool: "true or false",
            int: f"a whole number {interval}",
            float: f"a number {interval}",
            str: f"one of {', '.join(self.choices)}",
            tuple: f"a list of one or more of {', '.join(self.choices)}",
            Channel: "a channel name or an index from 0",
            ChannelList: "a list of channel names or of indices from 0",
        }[self.kind]
        return f'{description}, or "{self.none_keyword}"' if self.none_keyword else description

    def _convert_value(self, value: Any) -> Any:
        if self.kind is str:
            return self._match_choice("none" if value is None else value)
        if self.kind is tuple:
            items = _wrap_items(value)
            return tuple(item if callable(item) else self._match_choice(item) for item in items)
        if self.kind is Channel:
            return _convert_channel_key(value)
        if self.kind is ChannelList:
            return tuple(map(_convert_channel_key, _wrap_items(value)))
        if (self.kind is bool) != isinstance(value, bool | np.bool_):
            raise TypeError
        if self.kind is bool:
            return bool(value)
        if not isinstance(value, Real) or not self.limits[0] <= float(value) <= self.limits[1]:
            raise TypeError
        if self.kind is int and not float(value).is_integer():
            raise TypeError
        return self.kind(value)

    def _match_choice(self, value: Any) -> str:
        return {_fold_spelling(choice): choice for choice in self.choices}[_fold_spelling(value)]


def declare_parameter(
    default: Any, stage: str, kind: type, label: str, help: str, **details: Any
) -> Any:
    """Return a dataclass field that carries its `Parameter`."""
    parameter = Parameter(stage, kind, label, help, **details)
    return field(default=default, metadata={METADATA_KEY: parameter})


def _wrap_items(value: Any) -> list[Any]:
    """Return the items of a non-empty sequence, or a single value as one item."""
    items = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
    if not items:
        raise TypeError
    return items


def _convert_channel_key(key: Any) -> int | str:
    if isinstance(key, str) and key:
        return str(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and int(key) >= 0:
        return int(key)
    raise TypeError


def _fold_spelling(value: Any) -> str | None:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else None
