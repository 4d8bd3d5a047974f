"""Scores of the `cells` preset on BBBC007, and with `--sweep` a cross-validation of its constants.

The sweep changes one constant at a time. Each field is then scored with the setting that is best
on the other fields.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile
from PIL import Image

import napari_basins as nb
from napari_basins.core.grouping.cells import cytoplasm, method
from napari_basins.core.regions.contingency import ContingencyTable

SWEEPS = [
    (cytoplasm, "THRESHOLD", (0.4, 0.52)),
    (cytoplasm, "PEAK_EXPONENT", (0.4, 0.8)),
    (cytoplasm, "PEAK_RADIUS", (0.3, 0.8)),
    (cytoplasm, "DISTANCE_GAIN", (0.0, 0.45)),
    (cytoplasm, "MIN_EXPANSION", (0.2, 0.5)),
    (cytoplasm, "BRIGHT_LINE_COST", (4.0, 30.0)),
    (cytoplasm, "DARK_LINE_COST", (0.0, 6.0)),
    (cytoplasm, "EDGE_SIGMA", (0.05, 0.2)),
    (cytoplasm, "LINE_SIGMA", (0.2, 0.6)),
    (cytoplasm, "EDGE_COST", (1.0, 5.0)),
    (method, "PROBABILITY_SCALE", (0.65, 1.0)),
    (method, "MIN_NUCLEUS_RADIUS", (0.55, 0.7, 0.8)),
    (method, "MIN_BORDER_DISTANCE", (0.0, 0.45, 0.75)),
]


def read_fields(data):
    """Return the (2, Y, X) image and the true cells of each field."""
    directory = data / "bbbc007_cells"
    return [
        (tifffile.imread(path), np.asarray(Image.open(directory / "labels" / f"{path.stem}.png")))
        for path in sorted(directory.glob("images/*.tif"))
    ]


def score_fields(fields):
    """Return each field's F1, and the mean over its true cells of their best IoU."""
    recipe = nb.Recipe.preset("cells").replace(nuclear_channel=0)
    scores = []
    for image, truth in fields:
        labels = nb.segment(image, recipe, channel_axis=0).labels()
        table = ContingencyTable(labels, truth.astype(np.int32))
        best_ious = np.zeros(len(table.true_sizes))
        np.maximum.at(best_ious, table.columns, table.ious * table.is_foreground)
        f1 = nb.compare(labels, truth, scores=["object F1"])["object F1"]
        scores.append([f1, best_ious[1:].mean()])
    return np.array(scores)


def print_row(name, scores):
    print("| {} | {:.3f} | {:.3f} |".format(name, *scores.mean(axis=0)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--sweep", action="store_true", help="score other constants too")
    options = parser.parse_args()

    fields = read_fields(options.data)
    print("| Setting | F1 | Mean best IoU |\n| --- | --- | --- |")
    settings = [score_fields(fields)]
    print_row("defaults", settings[0])
    if not options.sweep:
        return
    for module, name, values in SWEEPS:
        for value in values:
            with mock.patch.object(module, name, value):
                settings.append(score_fields(fields))
            print_row(f"{name} = {value}", settings[-1])
    totals = np.sum(settings, axis=2)
    choices = (totals.sum(axis=1, keepdims=True) - totals).argmax(axis=0)
    print_row("chosen on the other fields", np.array(settings)[choices, range(len(fields))])


if __name__ == "__main__":
    main()
