"""Edits that need no image: merging and deleting labels, and morphological clean-up."""

from typing import NamedTuple

import numpy as np

from ..pipeline.postprocessing import select_objects
from ..pipeline.recipe import Recipe
from ..regions.adjacency import RegionAdjacency
from ..regions.connectivity import label_components
from ..regions.geometry import RegionGeometry
from ..regions.labels import apply_lut, relabel_sequential
from ..runtime.compilation import Array
from .boxes import Point, get_box_origin, get_full_box
from .editor import Edit, Editor


def merge_labels(editor: Editor, label: int, target: int) -> Edit:
    """Assign `target` to all pixels of `label`; a target of 0 deletes it."""
    editor.check_unlocked(label, target)
    return Edit.from_mask(*editor.get_label_mask(label), target)


def delete_component(editor: Editor, point: Point) -> Edit:
    """Erase the connected component of the label at `point`."""
    label = int(editor.labels[point])
    editor.check_unlocked(label)
    box, mask = editor.get_label_mask(label)
    components = label_components(mask)
    return Edit.from_mask(box, components == components[*(point - get_box_origin(box))], 0)


def fill_holes(editor: Editor) -> Edit:
    """Fill each unlabeled component that one label encloses. Nested labels remain."""
    components, values = _find_components(editor.labels)
    contacts = _find_contacts(components)
    min_neighbors = np.full(len(values), values.max())
    max_neighbors = np.zeros_like(values)
    np.minimum.at(min_neighbors, contacts.components, values[contacts.neighbors])
    np.maximum.at(max_neighbors, contacts.components, values[contacts.neighbors])
    is_hole = (values == 0) & (min_neighbors == max_neighbors) & ~_find_border_contact(components)
    return _build_relabeling(components, values, np.where(is_hole, max_neighbors, values))


def remove_islands(editor: Editor, min_size: int) -> Edit:
    """Relabel each component of fewer than `min_size` pixels.

    It takes the label with which it has the most contact, so that no hole appears. Only an island
    that is not connected to any larger object becomes background.
    """
    components, values = _find_components(editor.labels)
    contacts = _find_contacts(components)
    is_island = (RegionGeometry.from_labels(components).sizes < min_size) & (values > 0)
    new_values = values.copy()
    for is_source in (values > 0, values == 0):
        # An island amid other islands is reached in a later round.
        while len(rows := _find_frontier(contacts, is_island, is_source & ~is_island)):
            islands = contacts.components[rows]
            new_values[islands] = new_values[contacts.neighbors[rows]]
            is_island[islands] = False
            is_source[islands] = True
    return _build_relabeling(components, values, new_values)


def clear_border(editor: Editor) -> Edit:
    """Erase each component that touches the border of the image."""
    components, values = _find_components(editor.labels)
    new_values = np.where(_find_border_contact(components), 0, values)
    return _build_relabeling(components, values, new_values)


def filter_objects(editor: Editor, recipe: Recipe) -> Edit:
    """Erase each label that the recipe's size limits or `clear_border` reject."""
    sequential, values = relabel_sequential(editor.labels)
    sizes = RegionGeometry.from_labels(sequential).sizes
    is_kept = select_objects(sizes, _find_border_contact(sequential), recipe)
    return _build_relabeling(sequential, values, values * is_kept)


def split_components(editor: Editor, label: int) -> Edit:
    """Assign a new label to each connected component of `label` except the largest."""
    editor.check_unlocked(label)
    box, mask = editor.get_label_mask(label)
    components = label_components(mask)
    largest = np.bincount(components[mask], minlength=1).argmax()
    new_labels = components - (components > largest) + np.int64(editor.get_unused_label() - 1)
    return Edit.from_mask(box, mask & (components != largest), new_labels)


def renumber_labels(editor: Editor) -> Edit:
    """Close the gaps in the numbering. Locked and reserved labels keep their values."""
    sequential, values = relabel_sequential(editor.labels)
    fixed_values = [0, *editor.locked, *editor.reserved]
    is_renumbered = ~np.isin(values, fixed_values)
    free_values = np.setdiff1d(np.arange(len(values) + len(fixed_values)), fixed_values)
    new_values = values.copy()
    new_values[is_renumbered] = free_values[: is_renumbered.sum()]
    return _build_relabeling(sequential, values, new_values)


class _Contacts(NamedTuple):
    """Each pair of adjacent components in both directions, by ascending contact area."""

    components: Array
    neighbors: Array


def _find_contacts(components: Array) -> _Contacts:
    heights = np.zeros(components.shape, np.float32)
    adjacency = RegionAdjacency.from_basins(components, heights, np.ones(3))
    pairs = adjacency.pairs[np.argsort(adjacency.areas, kind="stable")]
    return _Contacts(pairs.ravel(), pairs[:, ::-1].ravel())


def _find_frontier(contacts: _Contacts, is_target: Array, is_source: Array) -> Array:
    """Return the rows of `contacts` that lead from a target to a source."""
    return np.flatnonzero(is_target[contacts.components] & is_source[contacts.neighbors])


def _find_components(labels: Array) -> tuple[Array, Array]:
    """Return the connected components, including the background's, and the label of each."""
    sequential, values = relabel_sequential(labels)
    components = label_components(sequential + 1)
    value_indices = np.zeros(components.max() + 1, np.int32)
    value_indices[components] = sequential
    return components, values[value_indices]


def _find_border_contact(components: Array) -> Array:
    touches_border = np.zeros(components.max() + 1, bool)
    for axis, length in enumerate(components.shape):
        touches_border[components.take([0, -1], axis)] |= length > 1
    return touches_border


def _build_relabeling(components: Array, old_values: Array, new_values: Array) -> Edit:
    mask = apply_lut((old_values != new_values).view(np.uint8), components).view(bool)
    edit = Edit.from_mask(get_full_box(components.shape), mask, components)
    return edit._replace(labels=new_values[edit.labels])
