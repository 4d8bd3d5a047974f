"""Look-up in the tables of named methods."""

from collections.abc import Mapping


def get_registered[Entry](table: Mapping[str, Entry], name: str, kind: str) -> Entry:
    """Return ``table[name]``, or raise a ValueError that lists the names of this `kind`."""
    if name not in table:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]
