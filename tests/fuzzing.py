"""Mutations of stored files. `data` is Hypothesis's `st.data()`."""

import zipfile

from hypothesis import strategies as st

REPLACEMENTS = [None, True, -1, 0, 3, 2**40, 1e300, -0.5, "", "x", [], [0], [[]], {}, {"a": 1}]


def list_slots(value):
    """Return (container, key) for every value in a JSON document."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [slot for key in keys for slot in [(value, key), *list_slots(value[key])]]


def mutate_json(document, data):
    """Delete or replace one value, in place."""
    slots = list_slots(document)
    container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    replacement = data.draw(st.sampled_from([..., *REPLACEMENTS]))
    if replacement is ...:
        del container[key]
    else:
        container[key] = replacement
    return document


def corrupt_bytes(content, data):
    """Overwrite one byte, or truncate there."""
    index = data.draw(st.integers(0, len(content) - 1))
    byte = data.draw(st.binary(max_size=1))
    return content[:index] + (byte and byte + content[index + 1 :])


def rewrite_member(path, name, transform):
    """Replace one member of a zip file by `transform` of its bytes."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, transform(content) if member == name else content)
