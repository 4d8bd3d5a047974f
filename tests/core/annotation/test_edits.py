from itertools import pairwise

import numpy as np
import pytest
from phantoms import make_blobs

import napari_basins as nb
from napari_basins.core.annotation import cleanup
from napari_basins.core.annotation.basin_map import MAX_BRUSH_SIZE, BasinMap, accept_labels
from napari_basins.core.annotation.boxes import rasterize_line
from napari_basins.core.annotation.editor import Editor
from napari_basins.core.annotation.splitting import split_between_points, split_label


def create_editor(rows, locked=(), reserved=()):
    labels = np.array(rows, np.int64, ndmin=3)

    def write_edit(edit):
        labels[edit.indices] = edit.labels

    return Editor(lambda: labels, write_edit, locked, reserved)


def apply_tool(tool, rows, *arguments, **options):
    editor = create_editor(rows, **options)
    editor.apply_edit(tool(editor, *arguments))
    return editor.labels[0].tolist()


def select_pixels(basin_map, point, size, count):
    box, mask = basin_map.select_region(point, size, count)
    pixels = np.zeros(basin_map.basins.shape, bool)
    pixels[box] = mask
    return pixels[0]


def test_merge_takes_all_pieces_also_of_huge_labels():
    assert apply_tool(cleanup.merge_labels, [[2**40, 1, 2**40, 3]], 2**40, 3) == [[3, 1, 3, 3]]


def test_only_enclosed_background_is_a_hole():
    rows = [[1, 1, 1, 1, 1, 1, 1, 0], [1, 0, 1, 3, 1, 0, 2, 0], [1, 1, 1, 1, 1, 1, 1, 0]]
    assert apply_tool(cleanup.fill_holes, rows)[1] == [1, 1, 1, 3, 1, 0, 2, 0]


def test_islands_go_to_their_surroundings():
    rows = [[1, 1, 1, 0, 0, 0], [1, 2, 1, 0, 1, 0], [1, 1, 1, 0, 0, 0]]
    assert apply_tool(cleanup.remove_islands, rows, 2)[1] == [1, 1, 1, 0, 0, 0]


def test_border_objects_are_dropped_unless_locked():
    rows = [[1, 0, 0, 3], [0, 2, 0, 0], [0, 0, 0, 0]]
    assert apply_tool(cleanup.clear_border, rows, locked={3}) == [[0, 0, 0, 3], *rows[1:]]


def test_renumbering_goes_around_locked_and_named_labels():
    assert apply_tool(cleanup.renumber_labels, [[9, 2, 0, 7, 5]], reserved={7}, locked={2}) == [
        [3, 2, 0, 7, 1]
    ]


def test_a_class_splits_into_objects():
    assert apply_tool(cleanup.split_components, [[1, 2, 1, 1, 0, 1]], 1) == [[3, 2, 1, 1, 0, 4]]


@pytest.mark.parametrize(
    ("overwrite", "expected"), [(False, [2, 1, 4, 3, 2]), (True, [1, 1, 4, 3, 2])]
)
def test_accepted_labels_never_join_others(overwrite, expected):
    labels = np.array([[[1, 1, 2, 3, 0]]])
    box = np.s_[0:1, 0:1, 0:5]
    assert apply_tool(accept_labels, [[2, 0, 0, 0, 2]], labels, box, overwrite) == [expected]


def test_a_locked_label_refuses_a_merge():
    with pytest.raises(ValueError, match="Label 2 is locked"):
        apply_tool(cleanup.merge_labels, [[1, 2]], 1, 2, locked={2})


def test_the_brush_grows_from_a_basin_to_an_object():
    image, truth = make_blobs(noise=20)
    result = nb.segment(image, "regions")
    basin_map = BasinMap(result)
    point = (0, *np.argwhere(truth == 5)[100])
    masks = [select_pixels(basin_map, point, size, 17) for size in range(MAX_BRUSH_SIZE + 1)]
    assert all((smaller <= larger).all() for smaller, larger in pairwise(masks))
    assert np.array_equal(masks[0], result.basins == result.basins[point[1:]])
    labels = result.labels(17)
    assert np.array_equal(masks[-1], labels == labels[point[1:]])


@pytest.mark.parametrize("noise", [0, 5])
def test_the_brush_does_not_flood_the_background_of_nuclei(noise):
    image, truth = make_blobs(noise=noise)
    result = nb.segment(image, "nuclei")
    labels = result.labels()
    basin_map = BasinMap(result)
    point = (0, 2, 64)
    assert labels[point[1:]] == 0
    for size in range(MAX_BRUSH_SIZE + 1):
        mask = select_pixels(basin_map, point, size, result.suggested)
        assert mask[point[1:]]
        assert mask.sum() <= 1.5 * (truth == 1).sum()


def test_delete_takes_one_component():
    assert apply_tool(cleanup.delete_component, [[1, 1, 2, 1]], (0, 0, 1)) == [[0, 0, 2, 1]]


def test_removing_islands_punches_no_hole():
    rows = np.pad([[2, 3, 2], [3, 4, 3], [2, 3, 2]], 1, constant_values=1)
    assert np.array_equal(apply_tool(cleanup.remove_islands, rows, 2), np.ones((5, 5)))
    rows = [[0, 0, 0, 0], [1, 1, 2, 0], [1, 1, 0, 0]]
    assert apply_tool(cleanup.remove_islands, rows, 2)[1] == [1, 1, 1, 0]


@pytest.mark.parametrize("preset", ["classes", "regions", "ncut"])
def test_a_click_splits_at_the_strongest_boundary(preset, rng):
    side = np.indices((64, 64))[1] >= 40
    basin_map = BasinMap(nb.segment(rng.normal(side, 0.1), preset))
    assert (
        apply_tool(split_label, np.ones((64, 64)), basin_map, (0, 5, 5)) == 1 + side
    ).mean() > 0.98


def test_seeds_in_one_basin_split_it_by_pixels():
    ramp = np.indices((8, 20))[1]
    basin_map = BasinMap(nb.segment(ramp, basins=np.ones_like(ramp)))
    parts = apply_tool(split_between_points, np.ones_like(ramp), basin_map, [(0, 4, 2), (0, 4, 17)])
    assert np.array_equal(parts, 1 + (ramp >= 10))


def test_a_stroke_skips_no_pixel():
    assert np.abs(np.diff(rasterize_line((0, 0, 0), (0, 31, -200)), axis=0)).max() == 1
