"""A Labels layer with the names and locks of its labels, which follow its undo history."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

_HISTORY_LIMIT = 100  # steps; that of napari's undo
_WRITING_METHODS = ("data_setitem", "fill", "paint", "paint_polygon")
_FEATURE_COLUMNS = {"index", "label", "name"}

type _Properties = dict[int, tuple[str | None, bool]]  # the name and the lock, by label


def is_editable(layer: Labels) -> bool:
    """Return whether the layer's pixels are in memory and writable."""
    return isinstance(layer.data, np.ndarray) and layer.data.flags.writeable


class TrackedLabels:
    """Reports each edit, undo and redo of `layer` to `on_change`.

    A label that loses its last pixel loses its name and lock, so a later label of that value
    starts without them. Undoing that step restores them.

    Attributes
    ----------
    names : dict of int to str
    locked : set of int
        Change both through the methods.
    parents : dict of int to int, or None
        If the labels are tracks: the label that each daughter came from.
    seed_mode : str or None
        "grow" if the layer holds seeds of objects, and "alike" if it holds strokes of classes.
    """

    def __init__(self, layer: Labels, on_change: Callable[[], object]) -> None:
        self.layer = layer
        self.on_change = on_change
        self.names: dict[int, str] = {}
        self.locked: set[int] = set()
        self.parents: dict[int, int] | None = None
        self.seed_mode: str | None = None
        self._pixel_indices: dict[int, tuple[int, ...]] = {}  # one pixel of each such label
        self._undo_steps: deque[_Properties] = deque(maxlen=_HISTORY_LIMIT)
        self._redo_steps: deque[_Properties] = deque(maxlen=_HISTORY_LIMIT)
        self._write_depth = 0
        self._has_pending_step = False
        self.add_properties(read_feature_names(layer))
        layer.events.paint.connect(self._on_paint)
        layer.events.data.connect(self._on_data)
        # napari emits no event for undo or redo, so the two public methods are wrapped.
        layer.undo = partial(self._replay_step, layer.undo, self._undo_steps, self._redo_steps)
        layer.redo = partial(self._replay_step, layer.redo, self._redo_steps, self._undo_steps)
        # Outside a mouse stroke, its paint event precedes the write.
        for name in _WRITING_METHODS:
            setattr(layer, name, partial(self._call_writer, getattr(layer, name)))

    def add_properties(self, names: Mapping[int, str], locked: Iterable[int] = ()) -> None:
        """Set initial names and locks, without reporting a change."""
        self.names.update(names)
        self.locked.update(locked)
        self._remove_absent_labels()
        self._write_feature_names()

    def set_name(self, label: int, name: str) -> None:
        """Name `label`; an empty string removes its name."""
        self.names.pop(label, None)
        self.add_properties({label: name} if name else {})
        self.on_change()

    def toggle_lock(self, label: int) -> None:
        """Lock `label` against the plugin's tools, or unlock it."""
        self.locked.symmetric_difference_update({label})
        self._remove_absent_labels()
        self.on_change()

    def disconnect(self) -> None:
        """Stop tracking the layer."""
        self.layer.events.paint.disconnect(self._on_paint)
        self.layer.events.data.disconnect(self._on_data)
        for name in ("undo", "redo", *_WRITING_METHODS):
            delattr(self.layer, name)

    def _on_data(self) -> None:
        self.on_change()

    def _call_writer(self, method: Callable[..., None], *arguments: Any, **options: Any) -> None:
        self._write_depth += 1
        try:
            method(*arguments, **options)
        finally:
            self._write_depth -= 1
            if self._has_pending_step:
                self._on_paint()

    def _on_paint(self) -> None:
        self._has_pending_step = self._write_depth > 0
        if self._has_pending_step:
            return
        self._redo_steps.clear()
        self._undo_steps.append(self._remove_absent_labels())
        if self._undo_steps[-1]:
            self._write_feature_names()
        self.on_change()

    def _replay_step(
        self, replay: Callable[[], None], source: deque[_Properties], target: deque[_Properties]
    ) -> None:
        replay()
        removed = self._remove_absent_labels()
        restored: _Properties = {}
        if source:
            restored = source.pop()
            target.append(removed)
        if restored or removed:
            self.add_properties(
                {label: name for label, (name, _) in restored.items() if name},
                (label for label, (_, is_locked) in restored.items() if is_locked),
            )
        self.on_change()

    def _remove_absent_labels(self) -> _Properties:
        """Remove and return the properties of labels that have lost their last pixel."""
        removed: _Properties = {}
        previous_indices, self._pixel_indices = self._pixel_indices, {}
        for label in {*self.names, *self.locked} if is_editable(self.layer) else ():
            if (index := self._find_pixel(label, previous_indices.get(label))) is not None:
                self._pixel_indices[label] = index
            elif label in previous_indices:
                removed[label] = self.names.pop(label, None), label in self.locked
                self.locked.discard(label)
        return removed

    def _find_pixel(self, label: int, hint: tuple[int, ...] | None) -> tuple[int, ...] | None:
        data = self.layer.data
        is_valid_hint = hint and len(hint) == data.ndim and np.less(hint, data.shape).all()
        if is_valid_hint and data[hint] == label:
            return hint
        index = tuple(map(int, np.unravel_index((data == label).argmax(), data.shape)))
        return index if data[index] == label else None

    def _write_feature_names(self) -> None:
        """Publish the names to napari's status bar and to writers, if no other table is there."""
        layer = self.layer
        if set(layer.features) <= _FEATURE_COLUMNS and read_feature_names(layer) != self.names:
            layer.features = {"index": list(self.names), "name": list(self.names.values())}


def read_feature_names(layer: Labels) -> dict[int, str]:
    """Return the names in the features table of `layer`, by label."""
    features = layer.features
    label_column = next((name for name in ("index", "label") if name in features), None)
    if label_column is None or "name" not in features:
        return {}
    rows = zip(features[label_column], features["name"], strict=True)
    return {int(label): name for label, name in rows if isinstance(name, str) and name}
