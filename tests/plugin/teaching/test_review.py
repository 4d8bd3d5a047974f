from dataclasses import replace

import numpy as np
import pytest
from phantoms import make_patchwork, make_walls

import napari_basins as nb


def open_damaged_cells(driver, shape, crop=None):
    """Return true cells, of which the annotation joins two neighbors and halves a third."""
    image = make_walls(shape, "bright-walls", cell_count=12)
    truth = make_patchwork(12, 0, shape, patches_per_class=1)[1]
    driver.session.segmenter.set_recipe(nb.Recipe.preset("bright-walls"))
    driver.viewer.add_image(image, name="a")
    driver.document.set_source(replace(driver.document.source, crop=crop))
    driver.run_segmentation()
    center = tuple(length // 2 for length in shape)
    row = truth[center[:-1]]
    first, second, third = list(dict.fromkeys(row.tolist()))[:3]
    labels = np.where(truth == second, first, truth)
    rows = np.indices(shape)[-2]
    labels[(truth == third) & (rows > np.median(rows[truth == third]))] = 20
    driver.viewer.add_labels(labels)
    return truth


def show_next(driver):
    driver.session.review.show_next()
    driver.wait_for_jobs()
    return driver.session.review.state.current


@pytest.mark.parametrize(
    ("shape", "crop"), [((96, 96), None), ((96, 96), ((4, 96), (2, 90))), ((24, 48, 48), None)]
)
def test_each_accepted_suggestion_is_centered_outlined_and_one_undo_step(driver, shape, crop):
    truth = open_damaged_cells(driver, shape, crop)
    review = driver.session.review
    suggestion = show_next(driver)
    layer = driver.annotation
    region = driver.document.require_result()[1]
    states = [layer.data.copy()]
    kinds = set()
    while suggestion and len(review.state.answered) < 6:
        position = np.add(suggestion.position, region.starts)
        assert np.array_equal(driver.viewer.dims.point, position)
        assert driver.viewer.layers["a suggestion"].data[suggestion.bounding_box].max() == 2
        outline = driver.viewer.layers["a suggestion"].data
        if outline.ndim == 2:
            pixels = np.argwhere(outline) + region.starts
            center = (pixels.min(axis=0) + pixels.max(axis=0)) / 2
            assert np.allclose(driver.viewer.scene.camera.center[-2:], center)
        expected = suggestion.apply(layer.data[region.slices])
        is_right = suggestion.probability > 0.5
        review.answer_suggestion(is_right)
        if is_right:
            kinds.add(suggestion.kind)
            assert nb.compare(layer.data[region.slices], expected)["covering"] == 1
            states.append(layer.data.copy())
        assert np.array_equal(layer.data, states[-1])
        driver.wait_for_jobs()
        suggestion = review.state.current
    assert kinds == {"merge", "split"}
    errors = [nb.compare(labels, truth)["variation of information"] for labels in states]
    assert errors[-1] < 0.7 * errors[0]
    for labels in reversed(states[:-1]):
        layer.undo()
        assert np.array_equal(layer.data, labels)


def test_rejected_and_locked_labels_are_not_suggested_again(driver):
    open_damaged_cells(driver, (96, 96))
    review = driver.session.review
    rejected = show_next(driver)
    review.answer_suggestion(False)
    driver.tracked.toggle_lock(locked_label := review.state.current.labels[0])
    review.stop_review()
    while suggestion := show_next(driver):
        assert (suggestion.kind, suggestion.position) != (rejected.kind, rejected.position)
        assert locked_label not in suggestion.labels
    assert review.state.is_finished
    assert not driver.viewer.layers["a suggestion"].visible


@pytest.mark.parametrize("only_reviewed", [False, True])
def test_learned_boundaries_are_the_model_on_screen(driver, tmp_path, only_reviewed):
    truth = open_damaged_cells(driver, (96, 96))
    image = driver.document.source.image.data
    review = driver.session.review
    driver.session.commands.choose_layer(driver.viewer.add_labels(truth))
    with pytest.raises(ValueError, match="Answer some suggestions"):
        review.learn_boundaries(only_reviewed=True)
    show_next(driver)
    for _ in range(4):
        review.answer_suggestion(False)
        driver.wait_for_jobs()
    labels = nb.select_reviewed_objects(truth, review.state.answered) if only_reviewed else truth
    review.learn_boundaries(only_reviewed)
    driver.wait_for_jobs()
    expected = nb.segment(image, nb.fit_model(image, labels, "bright-walls")).labels()
    assert np.array_equal(driver.preview.data, expected)
    driver.session.segmenter.set_count(5)
    driver.save_workspace(tmp_path / "a.basins")
    assert nb.load_model(tmp_path / "a.basins").fitted.learned is not None
    assert np.array_equal(nb.segment(image, tmp_path / "a.basins").labels(), driver.preview.data)
