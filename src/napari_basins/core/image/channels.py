"""The position of the channel axis, and the selection of channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

type ChannelKey = int | str  # an index from 0, or a name


def move_channel_axis_first(array: Any, channel_axis: int | None) -> Any:
    """Return a (C, *space) view of a NumPy or Dask array; without `channel_axis`, C is 1."""
    return array[np.newaxis] if channel_axis is None else np.moveaxis(array, channel_axis, 0)


def resolve_channels(
    keys: Sequence[ChannelKey], channel_count: int, channel_names: Sequence[str] = ()
) -> list[int]:
    """Return the index of each channel in `keys`. Names match in any letter case."""
    folded_names = [name.casefold() for name in channel_names]
    indices = []
    for key in keys:
        if not isinstance(key, str) and 0 <= key < channel_count:
            matches = [key]
        else:  # a number beyond the indices may be a name, such as the wavelength 647
            matches = [i for i, name in enumerate(folded_names) if name == str(key).casefold()]
        if len(matches) != 1:
            problem = "is ambiguous" if matches else "does not exist"
            named = f", named {', '.join(map(repr, channel_names))}" if channel_names else ""
            raise ValueError(
                f"Channel {key!r} {problem}: image has channels 0..{channel_count - 1}{named}."
            )
        indices += matches
    return indices
