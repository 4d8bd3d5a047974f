import numpy as np
import pytest
from time_lapses import count_correct_links, draw_discs, shuffle_labels, simulate_drift

import napari_basins as nb


@pytest.mark.parametrize(
    "options",
    [{}, {"miss_rate": 0.05}, {"drift": 0.3}, {"shape": (40, 64, 64), "count": 25, "radius": 5}],
    ids=["random", "missed", "common drift", "3D"],
)
def test_drifting_nuclei_keep_their_labels(options):
    truth = simulate_drift(0, **options)
    linked = nb.link_labels(shuffle_labels(truth))
    correct_count, link_count = count_correct_links(linked, truth)
    assert correct_count >= 0.99 * link_count
    assert np.array_equal(linked > 0, truth > 0)
    for linked_frame, true_frame in zip(linked, truth, strict=True):
        assert len(np.unique(linked_frame)) == len(np.unique(true_frame))


@pytest.mark.parametrize(("daughter_radius", "offset"), [(7, 8), (8, 12), (6, 15), (10, 11)])
def test_a_division_starts_two_labels_and_records_the_parent(daughter_radius, offset):
    before = draw_discs((80, 80), [(40, 30), (15, 65)], np.array([10, 10]), np.array([1, 2]))
    centers = [(40 - offset, 31), (40 + offset, 31), (16, 64)]
    radii = np.array([daughter_radius, daughter_radius, 10])
    after = draw_discs((80, 80), centers, radii, np.array([1, 2, 3]))
    linked, parents = nb.link_labels([before, after, after], return_parents=True)
    assert [linked[2][center] for center in centers] == [3, 4, 2]
    assert parents == {3: 1, 4: 1}


def test_a_new_neighbor_is_no_division():
    before = draw_discs((60, 60), [(30, 20)], np.array([8]), np.array([1]))
    after = draw_discs((60, 60), [(30, 21), (30, 38)], np.array([8, 8]), np.array([9, 4]))
    linked, parents = nb.link_labels([before, after], return_parents=True)
    assert (linked[1, 30, 21], linked[1, 30, 38], parents) == (1, 2, {})


@pytest.mark.parametrize(
    ("max_gap", "expected"), [(0, [1, 0, 2, 0, 0, 3]), (1, [1, 0, 1, 0, 0, 2])]
)
def test_empty_frames_are_bridged_up_to_max_gap(max_gap, expected):
    frames = np.multiply.outer([7, 0, 70000, 0, 0, 5], np.pad(np.ones((4, 4), int), 3))
    assert nb.link_labels(frames, max_gap=max_gap).max(axis=(1, 2)).tolist() == expected


def test_a_single_frame_is_refused():
    with pytest.raises(ValueError, match=r"\(T, \[Z,\] Y, X\)"):
        nb.link_labels(np.ones((5, 5), int))
