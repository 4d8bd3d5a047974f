import numpy as np
import pytest
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)

from napari_basins.core.learning.tree_ensemble import TreeEnsemble
from napari_basins.io.model.tree_records import TreeEnsembleRecord
from napari_basins.io.records import serialize_value, validate_record


def make_samples(row_count, class_count, seed=0):
    """Return features with adjacent float32 values in column 0, and noisy classes."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(row_count, 5)).astype(np.float32)
    steps = rng.integers(0, 6, row_count)
    features[:, 0] = 4096 + steps * np.spacing(np.float32(4096))
    scores = steps + features[:, 1] * features[:, 2] + rng.normal(size=row_count)
    return features, np.floor(scores).astype(int) % class_count


@pytest.fixture(scope="module")
def stored_forest():
    forest = ExtraTreesClassifier(3, random_state=0).fit(*make_samples(50, 3))
    return serialize_value(TreeEnsemble.from_forest(forest))


@pytest.mark.parametrize("forest_class", [ExtraTreesClassifier, RandomForestClassifier])
@pytest.mark.parametrize("class_count", [1, 2, 5])
def test_forest_probabilities_equal_scikit_learn(forest_class, class_count):
    forest = forest_class(7, min_samples_leaf=2, random_state=0)
    forest.fit(*make_samples(300, class_count))
    features, _ = make_samples(9001, class_count, seed=1)
    probabilities = TreeEnsemble.from_forest(forest).predict_probabilities(features)
    np.testing.assert_allclose(probabilities, forest.predict_proba(features), atol=1e-6)


def test_boosting_probabilities_equal_scikit_learn():
    boosting = HistGradientBoostingClassifier(max_iter=10, random_state=0)
    boosting.fit(*make_samples(500, 2))
    features, _ = make_samples(1000, 2, seed=1)
    probabilities = TreeEnsemble.from_boosting(boosting).predict_probabilities(features)
    np.testing.assert_allclose(probabilities, boosting.predict_proba(features)[:, 1:], atol=1e-6)


def test_features_with_other_columns_are_refused(stored_forest):
    ensemble = validate_record(TreeEnsembleRecord, stored_forest).build_value()
    assert ensemble.predict_probabilities(np.zeros((0, 5))).shape == (0, 3)
    with pytest.raises(ValueError, match="fitted on 5 columns"):
        ensemble.predict_probabilities(np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("key", "corrupt"),
    [
        ("roots", lambda array: array - 1),
        ("roots", lambda array: array[:0]),
        ("split_features", lambda array: array + 5),
        ("children", lambda array: array + 1),
        ("children", np.zeros_like),  # a cycle
        ("children", lambda array: array[:, :1]),
        ("values", lambda array: array[1:]),
        ("thresholds", lambda array: array * np.nan),
    ],
)
def test_corrupt_record_is_refused(stored_forest, key, corrupt):
    with pytest.raises(ValueError, match=key):
        validate_record(TreeEnsembleRecord, stored_forest | {key: corrupt(stored_forest[key])})
