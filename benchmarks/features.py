"""The time of each job beyond the presets, on generated cells of growing size."""

import io
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from common import print_header, print_row, run_parts, time_call

import napari_basins as nb
from napari_basins.cli import main
from napari_basins.samples import generate_cells

SHAPES = {
    "256²": (256, 256),
    "2048²": (2048, 2048),
    "32×352×352": (32, 352, 352),
    "8192²": (8192, 8192),
}


def make_cells(shape):
    """Return (2, *shape) DNA and cytoplasm. A volume repeats one field, shifted in each plane."""
    field = generate_cells()[0].pixels[:2]
    padding = [(0, 0), *((0, max(length - field.shape[1], 0)) for length in shape[-2:])]
    plane = np.pad(field, padding, "symmetric")[:, : shape[-2], : shape[-1]]
    if len(shape) == 2:
        return np.ascontiguousarray(plane)
    return np.stack([np.roll(plane, z // 2, axis=-1) for z in range(shape[0])], axis=1)


def time_jobs(shape):
    """Return the seconds of each job, by name."""
    image = make_cells(shape)
    seconds = {}

    def run_job(name, function):
        values = []
        seconds[name] = time_call(lambda: values.append(function()))
        return values[0]

    cells = run_job("`cells`", lambda: nb.segment(image, "cells", channel_axis=0).labels())
    run_job("`measure_labels`", lambda: nb.measure_labels(cells, image, channel_axis=0))
    run_job("`link_labels`, two frames", lambda: nb.link_labels([cells, np.roll(cells, 3, -1)]))
    sparse = np.zeros_like(cells)
    sparse[::4] = cells[::4]
    run_job("`interpolate_labels`", lambda: nb.interpolate_labels(np.minimum(sparse, 1)))

    strokes = np.zeros(shape, np.uint8)
    strokes[..., 20, :200] = 1 + (image[0][..., 20, :200] > 700)
    model = run_job("`fit_model`, classes", lambda: nb.fit_model(image[0], strokes, "classes"))
    run_job("Applying those classes", lambda: nb.segment(image[0], model).labels())
    result = nb.segment(image[1], "bright-walls")
    run_job("`suggest_edits`, 30", lambda: nb.suggest_edits(result, result.labels()))
    run_job("`fit_model`, boundaries", lambda: nb.fit_model(image[1], cells, "bright-walls"))
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        path = Path(directory, "a.ome.tif")
        tifffile.imwrite(path, image, metadata={"axes": "CZYX" if len(shape) == 3 else "CYX"})
        arguments = ["segment", str(path), "--recipe=cells", "--table", f"--out={directory}/out"]
        run_job("`segment --recipe cells --table`", lambda: main(arguments))
    return seconds


def report_times(names, data_directory):
    time_jobs((256, 256))  # loads the kernels
    time_jobs((8, 256, 256))
    columns = [time_jobs(SHAPES[name]) for name in names]
    print_header("Job", *(f"{name} (s)" for name in names))
    for job in columns[0]:
        print_row(job, *(f"{column[job]:.2f}" for column in columns))


if __name__ == "__main__":
    *small_names, large_name = SHAPES
    parts = {"small": small_names, "large": [large_name]}
    run_parts(__doc__, {part: partial(report_times, names) for part, names in parts.items()})
