"""The time of every single-channel preset, on images of several kinds and sizes."""

import numpy as np
from common import (
    convert_to_gray,
    load_nuclei_volume,
    load_photograph_mosaic,
    print_header,
    print_row,
    run_parts,
    time_call,
)

import napari_basins as nb
from napari_basins.core.pipeline.presets import PRESETS

SINGLE_CHANNEL_PRESETS = [preset for preset in PRESETS if preset != "cells"]


def time_preset(preset, image, channel_axis):
    return time_call(lambda: nb.segment(image, preset, channel_axis=channel_axis).labels())


def report_kinds(data):
    rgb = load_photograph_mosaic(data)
    multiplexed = np.stack([np.roll(rgb[..., c % 3], c // 3, 0) for c in range(16)], axis=-1)
    volume = np.pad(load_nuclei_volume(data), [(0, 196), (0, 256), (0, 256)], "symmetric")
    images = {
        "256²": (convert_to_gray(rgb[:256, :256]), None),
        "2048² RGB": (rgb, -1),
        "2048², 16 channels": (multiplexed, -1),
        "8192²": (convert_to_gray(load_photograph_mosaic(data, 8192)), None),
        "256×512×512": (volume, None),
    }
    print_header("Preset", *(f"{name} (s)" for name in images))
    for preset in SINGLE_CHANNEL_PRESETS:
        for image, channel_axis in images.values():
            time_preset(preset, image[:128, :128], channel_axis)  # loads the kernels
        times = (time_preset(preset, *arguments) for arguments in images.values())
        print_row(preset, *(f"{seconds:.2f}" for seconds in times))


if __name__ == "__main__":
    run_parts(__doc__, {"kinds": report_kinds})
