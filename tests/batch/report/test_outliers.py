from napari_basins.batch.report.outliers import find_outliers
from napari_basins.batch.report.summary import ImageSummary


def find_flagged_indices(rows, has_shared_classes=True):
    summaries = [ImageSummary([row], has_shared_classes, 1.0, "") for row in rows]
    return [index for index, reasons in enumerate(find_outliers(summaries)) if reasons]


def test_a_deviation_must_exceed_the_spread_and_be_large():
    assert find_flagged_indices([{"count": n} for n in (100, 100, 100, 110, 300)]) == [4]
    assert find_flagged_indices([{"count": n} for n in (30, 60, 100, 200, 300)]) == []


def test_a_small_batch_flags_only_empty_images():
    assert find_flagged_indices([{"count": n} for n in (5, 0, 500)]) == [1]


def test_class_fractions_are_compared_only_under_one_model():
    rows = [{"count": 2, "area_fraction_1": fraction} for fraction in (0.2, 0.21, 0.7, 0.19)]
    assert find_flagged_indices(rows) == [2]
    assert find_flagged_indices(rows, has_shared_classes=False) == []
