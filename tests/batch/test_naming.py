from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_basins.batch.inputs import Input
from napari_basins.batch.naming import assign_names


def build_inputs(paths):
    return [Input((Path(path),), Path(path).stem) for path in paths]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("Doe/a.tif Roe/b.tif", "a b"),
        ("in/a.tif in/more/A.tif", "in_a more_A"),
        ("Doe/a.tif Doe/a.png", "a_tif a_png"),
        ("Doe/day1/scan/a.tif Doe/day2/scan/a.tif", "day1_a day2_a"),
        ("x/1/a.tif x/2/a.tif y/1/a.tif", "x_1_a 2_a y_1_a"),
        ("in/a\udcff.tif", "a_"),
    ],
)
def test_names_include_only_what_tells_inputs_apart(paths, expected):
    assert assign_names(build_inputs(paths.split())) == expected.split()


def test_a_later_run_names_the_directory_only_if_no_sibling_explains_the_conflict(tmp_path):
    for name in ("a.tif", "a.png", "b.tif"):
        (tmp_path / name).touch()
    inputs = build_inputs([tmp_path / "a.png", tmp_path / "b.tif"])
    assert assign_names(inputs, reserved_names=["a", "b"]) == ["a_png", f"{tmp_path.name}_b"]


@given(st.sets(st.from_regex(r"([ab]/){0,2}(a|A|b_a|a_2)\.(tif|png)", fullmatch=True)))
def test_names_are_unique_in_any_letter_case(paths):
    names = assign_names(build_inputs(sorted(paths)))
    assert len({name.casefold() for name in names}) == len(paths)
