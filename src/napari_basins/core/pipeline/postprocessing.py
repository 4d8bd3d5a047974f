"""Object filters and clean-up. They work on the basin graph, so they change only the LUT."""

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..graph.union_find import UnionFind
from ..runtime.compilation import Array
from .recipe import Recipe

# The recipe parameters that remove whole objects, with the values that switch them off.
NO_OBJECT_FILTERS = {"min_object_size": None, "max_object_size": None, "clear_border": False}


def postprocess_objects(lut: Array, oversegmentation: Oversegmentation, recipe: Recipe) -> Array:
    """Fill holes, drop the objects that the recipe's filters reject, and renumber the rest 1..k."""
    if recipe.fill_holes:
        lut = _fill_holes(lut, oversegmentation)
    if not has_object_filters(recipe):
        return lut
    is_kept = select_objects(*_measure_objects(lut, oversegmentation), recipe)
    return renumber_kept(is_kept)[lut]


def postprocess_classes(lut: Array, oversegmentation: Oversegmentation, recipe: Recipe) -> Array:
    """Filter the connected components of each class.

    One below `min_object_size` takes a neighbour's class. One that another filter rejects gets 0.
    """
    if recipe.min_object_size:
        lut = _absorb_islands(lut, oversegmentation, recipe.min_object_size)
    if recipe.max_object_size or recipe.clear_border:
        components = _label_components(lut, oversegmentation)
        sizes, is_on_border = _measure_objects(components, oversegmentation)
        is_kept = select_objects(sizes, is_on_border, recipe.replace(min_object_size=None))
        lut = lut * is_kept[components]
    return lut


def has_object_filters(recipe: Recipe) -> bool:
    """Return whether the recipe rejects any object by its size or position."""
    return any(getattr(recipe, name) for name in NO_OBJECT_FILTERS)


def select_objects(sizes: Array, is_on_border: Array, recipe: Recipe) -> Array:
    """Return which objects, of these pixel counts, pass the recipe's filters."""
    is_kept = (sizes >= (recipe.min_object_size or 1)) & (
        sizes <= (recipe.max_object_size or np.inf)
    )
    return is_kept & ~is_on_border if recipe.clear_border else is_kept


def renumber_kept(is_kept: Array) -> Array:
    """Return the int32 LUT that maps the kept labels of 1..n to 1..k, and the others to 0."""
    return np.r_[0, np.cumsum(is_kept[1:]) * is_kept[1:]].astype(np.int32)


def _measure_objects(lut: Array, oversegmentation: Oversegmentation) -> tuple[Array, Array]:
    """Return the pixel count of each label of `lut`, and whether it touches the image's border."""
    geometry = oversegmentation.geometry
    image = oversegmentation.image
    is_at_end = (geometry.starts == 0) | (geometry.stops == image.grid_shape)
    is_on_border = is_at_end[:, image.active_axes].any(axis=1)
    return np.bincount(lut, geometry.sizes), np.bincount(lut, is_on_border) > 0


def _label_components(lut: Array, oversegmentation: Oversegmentation) -> Array:
    """Return the LUT from the basins 0..n to the connected components of their labels."""
    pairs = oversegmentation.adjacency.pairs
    union_find = UnionFind(len(lut))
    union_find.union_edges(pairs[lut[pairs[:, 0]] == lut[pairs[:, 1]]])
    return union_find.get_component_labels()


def _list_contacts(components: Array, oversegmentation: Oversegmentation) -> tuple[Array, ...]:
    """Return (component, neighbour, contact area) for each ordered pair of adjacent components."""
    adjacency = oversegmentation.adjacency.relabel(components)
    first, second = adjacency.pairs.T
    return np.r_[first, second], np.r_[second, first], np.tile(adjacency.areas, 2)


def _get_component_labels(components: Array, lut: Array) -> Array:
    labels = np.zeros(components.max() + 1, np.int32)
    labels[components] = lut
    return labels


def _fill_holes(lut: Array, oversegmentation: Oversegmentation) -> Array:
    """Give each background component that one object encloses the label of that object."""
    components = _label_components(lut, oversegmentation)
    labels = _get_component_labels(components, lut)
    _, is_open = _measure_objects(components, oversegmentation)
    sources, neighbors, _ = _list_contacts(components, oversegmentation)
    enclosing_labels = np.zeros_like(labels)
    enclosing_labels[sources] = labels[neighbors]
    is_open[sources[enclosing_labels[sources] != labels[neighbors]]] = True
    return np.where((labels == 0) & ~is_open, enclosing_labels, labels)[components]


def _absorb_islands(lut: Array, oversegmentation: Oversegmentation, min_size: int) -> Array:
    """Give each small component the label of the larger neighbour that it touches most."""
    while True:
        components = _label_components(lut, oversegmentation)
        labels = _get_component_labels(components, lut)
        sizes = np.bincount(components, oversegmentation.geometry.sizes)
        sources, neighbors, areas = _list_contacts(components, oversegmentation)
        # A component joins only one of higher rank that stays, so each round makes progress.
        ranks = np.argsort(np.argsort(sizes, kind="stable"))
        can_join = (sizes[sources] < min_size) & (ranks[sources] < ranks[neighbors])
        can_join &= labels[sources] > 0
        is_moving = np.bincount(sources[can_join], minlength=len(labels)) > 0
        contacts = np.flatnonzero(can_join & ~is_moving[neighbors])
        if not len(contacts):
            return lut
        contacts = contacts[np.argsort(areas[contacts], kind="stable")]  # the last write wins
        labels[sources[contacts]] = labels[neighbors[contacts]]
        lut = labels[components]
