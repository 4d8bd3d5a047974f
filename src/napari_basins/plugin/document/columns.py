"""The channel indices in the names of measurement columns."""

from collections.abc import Mapping


def renumber_channels[Value](
    columns: Mapping[str, Value], new_indices: Mapping[int, int], channel_count: int
) -> dict[str, Value]:
    """Return `columns` with each intensity column named after the new index of its channel.

    The column of a channel that is not in `new_indices` is dropped. If the new `channel_count`
    is 1, names have no index.
    """
    renamed = {}
    for name, value in columns.items():
        stem, _, suffix = name.partition("-")
        if "intensity_" not in stem:
            renamed[name] = value
        elif (index := new_indices.get(int(suffix) if suffix.isdigit() else 0)) is not None:
            renamed[f"{stem}-{index}" if channel_count > 1 else stem] = value
    return renamed
