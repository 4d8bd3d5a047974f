"""Tables as CSV."""

import csv
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..atomic import PathLike, atomic_write

# OWASP's list for CSV injection, with the full-width forms that East Asian locales accept.
_FORMULA_PREFIXES = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def save_table(columns: Mapping[str, ArrayLike], path: PathLike) -> None:
    """Write `columns` by name, with `escape_formula` applied to all text."""
    header = [escape_formula(name) for name in columns]
    is_ascii = all(name.isascii() for name in header)
    cell_lists = []
    for column in map(np.asarray, columns.values()):
        cells = column.tolist()
        if column.dtype.kind in "UOT":
            cells = [escape_formula(cell) for cell in cells]
            is_ascii &= all(str(cell).isascii() for cell in cells)
        cell_lists.append(cells)
    encoding = "utf-8" if is_ascii else "utf-8-sig"  # Excel needs the byte order mark
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", newline="", encoding=encoding, errors="backslashreplace") as file,
    ):
        csv.writer(file).writerows([header, *zip(*cell_lists, strict=True)])


def escape_formula(cell: Any) -> Any:
    """Return `cell`, with a leading apostrophe if it is text that a spreadsheet would evaluate."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
