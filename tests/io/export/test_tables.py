"""CSV tables."""

import csv

import numpy as np

from napari_basins.io.export.tables import save_table


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    mixed = np.array(["+1", None, -3], object)
    save_table(
        {"name": ["=A1", "\t@x", 'é,"b"'], "-mean": [-1, 2, 3], "b": mixed}, tmp_path / "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["name", "'-mean", "b"],
            ["'=A1", "-1", "'+1"],
            ["'\t@x", "2", ""],
            ['é,"b"', "3", "-3"],
        ]
