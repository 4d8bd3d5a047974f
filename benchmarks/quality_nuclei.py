"""Object F1 of the `nuclei` preset at the suggested count, averaged over each data set's images.

The shipped weights were fitted on these images; fit_nuclei.py prints held-out figures.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from nuclei_samples import read_samples

import napari_basins as nb


def print_scores(title, samples, make_context=nullcontext):
    """Segment each sample within ``make_context(sample)``, and print a Markdown table."""
    scores = {}
    for sample in samples:
        with make_context(sample):
            labels = nb.segment(sample.image, "nuclei", **sample.options).labels()
        score = nb.compare(labels, sample.truth, scores=["object F1"])["object F1"]
        scores.setdefault(sample.dataset, []).append(score)
    print(f"\n| Data | Images | {title} | Lowest |\n| --- | --- | --- | --- |")
    for dataset, values in scores.items():
        print(f"| {dataset} | {len(values)} | {np.mean(values):.3f} | {min(values):.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    print_scores("F1", read_samples(parser.parse_args().data))
