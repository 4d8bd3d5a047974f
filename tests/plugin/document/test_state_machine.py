"""After any sequence of actions, the annotation equals a plain reference and reopens whole."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from phantoms import make_patchwork

import napari_basins as nb
from napari_basins.core.annotation.basin_map import paint_selection
from napari_basins.core.annotation.cleanup import merge_labels
from napari_basins.plugin.editing.commands import AcceptMode

SERIES = np.stack([make_patchwork(3, seed, (20, 20))[0] for seed in range(3)])
POINTS = st.tuples(st.integers(0, 19), st.integers(0, 19))


@dataclass
class Reference:
    """The annotation in plain NumPy. A history entry holds labels, and what its step removed."""

    labels: np.ndarray
    names: dict = field(default_factory=dict)
    locked: set = field(default_factory=set)
    undo_steps: list = field(default_factory=list)
    redo_steps: list = field(default_factory=list)

    def replace_labels(self, labels, history):
        names = {label: name for label, name in self.names.items() if label not in labels}
        locked = {label for label in self.locked if label not in labels}
        history.append((self.labels, names, locked))
        self.labels = labels
        self.names = {label: name for label, name in self.names.items() if label in labels}
        self.locked -= locked

    def assign_label(self, frame, mask, label, honors_locks=True):
        labels = self.labels.copy()
        if honors_locks:
            mask = mask & ~np.isin(labels[frame], list(self.locked))
            mask = mask & ~np.isin(label, list(self.locked))
        labels[frame] = np.where(mask, label, labels[frame])
        if (labels != self.labels).any():
            self.redo_steps.clear()
            self.replace_labels(labels, self.undo_steps)

    def replay_step(self, source, target):
        if source:
            labels, names, locked = source.pop()
            self.replace_labels(labels, target)
            self.names |= names
            self.locked |= locked


def test_any_sequence_of_actions(driver, tmp_path):
    session = driver.session
    commands = session.commands
    viewer = driver.viewer
    results = [nb.segment(frame) for frame in SERIES]
    path = tmp_path / "a.basins"

    class DocumentMachine(RuleBasedStateMachine):
        frame = 0
        segmented_frame = None
        count = None
        saved = None

        @initialize()
        def open_image(self):
            viewer.add_image(SERIES, axis_labels=list("tyx"))
            self.change_frame(0)
            self.run()
            self.create_annotation()
            self.accept_preview()
            self.name_or_lock_label((19, 19), "first")

        def create_annotation(self):
            commands.create_layer()
            self.reference = Reference(np.zeros(SERIES.shape, int))

        def teardown(self):
            driver.close_layers()

        @rule()
        def run(self):
            driver.run_segmentation(count=3)
            self.segmented_frame = self.frame
            self.count = 3

        @rule()
        def run_and_cancel(self):
            session.segmenter.run()
            session.segmenter.runner.cancel_jobs()
            driver.wait_for_jobs()

        @rule(count=st.integers(1, 3))
        def move_slider(self, count):
            session.segmenter.set_count(count)
            self.count = count

        @rule(frame=st.integers(0, 2))
        def change_frame(self, frame):
            viewer.dims.set_point(0, frame)
            self.frame = frame

        @precondition(lambda self: not self.reference.labels[self.segmented_frame].any())
        @rule()
        def accept_preview(self):
            commands.accept_mode = AcceptMode.FILL
            labels = results[self.segmented_frame].labels(self.count)
            if not self.reference.locked:
                commands.accept_preview()
                self.reference.assign_label(self.segmented_frame, labels > 0, labels)

        @rule(point=POINTS, label=st.sampled_from([0, 1, 255, 70_000]))
        def paint_basin(self, point, label):
            with suppress(ValueError):  # the result is of another frame, or the label is locked
                selection = commands.get_basin_map().select_region((0, *point), 0, self.count)
                commands.perform_edit(lambda editor: paint_selection(editor, selection, label))
            if self.frame == self.segmented_frame:
                basins = results[self.frame].basins
                self.reference.assign_label(self.frame, basins == basins[point], label)

        @rule(point=POINTS, label=st.sampled_from([0, 1, 9]))
        def paint_with_napari(self, point, label):
            mask = np.zeros(SERIES.shape, bool)
            mask[self.frame, point[0] :, point[1] :] = True
            driver.annotation.data_setitem(np.nonzero(mask), label)
            self.reference.assign_label(self.frame, mask[self.frame], label, honors_locks=False)

        @rule(first=POINTS, second=st.none() | POINTS)
        def merge_or_delete(self, first, second):
            labels = self.reference.labels[self.frame]
            label = int(labels[first])
            target = int(labels[second]) if second else 0
            with suppress(ValueError):
                commands.perform_edit(lambda editor: merge_labels(editor, label, target))
            self.reference.assign_label(self.frame, labels == label, target)

        @rule(point=POINTS, name=st.sampled_from(["=é", "<b>", None]))
        def name_or_lock_label(self, point, name):
            if not (label := int(self.reference.labels[self.frame][point])):
                return
            if name:
                driver.tracked.set_name(label, name)
                self.reference.names[label] = name
            else:
                driver.tracked.toggle_lock(label)
                self.reference.locked ^= {label}

        @rule()
        def undo(self):
            driver.annotation.undo()
            self.reference.replay_step(self.reference.undo_steps, self.reference.redo_steps)

        @rule()
        def redo(self):
            driver.annotation.redo()
            self.reference.replay_step(self.reference.redo_steps, self.reference.undo_steps)

        @rule(index=st.integers(0, 2), name=st.sampled_from(["SERIES", "SERIES labels", "x"]))
        def rename_layer(self, index, name):
            viewer.layers[index % len(viewer.layers)].name = name

        @rule(is_preview=st.booleans())
        def close_layer(self, is_preview):
            if not is_preview:
                viewer.layers.remove(driver.annotation)
                self.create_annotation()
            elif driver.preview is not None:
                viewer.layers.remove(driver.preview)

        @rule()
        def save(self):
            driver.save_workspace(path)
            reference = self.reference
            state = Reference(reference.labels, reference.names, reference.locked)
            self.saved = deepcopy((state, self.segmented_frame, self.count))
            assert not driver.document.is_modified

        @precondition(lambda self: self.saved)
        @rule()
        def reopen(self):
            driver.close_layers()
            driver.open_workspace(path)
            self.reference, self.segmented_frame, self.count = deepcopy(self.saved)
            self.change_frame(self.frame)
            assert np.array_equal(driver.document.source.image.data, SERIES)

        @invariant()
        def check_document(self):
            assert np.array_equal(driver.annotation.data, self.reference.labels)
            assert driver.tracked.names == self.reference.names
            assert driver.tracked.locked == self.reference.locked
            if (preview := driver.preview) is not None:
                expected = results[self.segmented_frame].labels(self.count)
                assert np.array_equal(preview.data[0], expected)
                assert preview.translate[0] == self.segmented_frame

    run_state_machine_as_test(
        DocumentMachine, settings=settings(max_examples=12, stateful_step_count=40)
    )
