"""The labelled data sets, as images with their ground truth."""

import nibabel
import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat

TABLE_1 = ("28075", "113016", "113044", "216041", "197017", "220075", "291000", "361010")


def load_picture(path):
    return np.asarray(Image.open(path))


def load_volume(path):
    """A NIfTI file's voxels and spacing, in the order Z, Y, X."""
    image = nibabel.load(path)
    return np.asarray(image.dataobj).T.copy(), tuple(map(float, image.header.get_zooms()[::-1]))


def load_photographs(data, split="*", names=None):
    """BSDS500's images, each with the segmentations of all its annotators."""
    for path in sorted(data.glob(f"bsds500/images/{split}/*.jpg")):
        if names is None or path.stem in names:
            truth = loadmat(data / "bsds500/groundTruth" / path.parent.name / f"{path.stem}.mat")
            yield load_picture(path), [one["Segmentation"][0, 0] for one in truth["groundTruth"][0]]


def load_labeled_images(data, name):
    for path in sorted((data / name / "images").glob("*.png")):
        yield load_picture(path), load_picture(data / name / "labels" / path.name)


def load_nuclei_volumes(data):
    for path in sorted(data.glob("nuclei3d_plantseg/*_image.tif")):
        truth = tifffile.imread(str(path).replace("_image", "_labels"))
        yield tifffile.imread(path), truth, (0.284, 0.127, 0.127)


def load_wall_datasets(data):
    """By name: the preset, the spacing, and images with their labels, where 0 is not scored."""

    def gala(kind):
        files = [data / "em3d_gala" / f"{part}_{{}}.tif" for part in ("train", "test")]
        return [[tifffile.imread(str(f).format(name)) for name in (kind, "labels")] for f in files]

    slices = [
        (image, ndimage.label(truth > 127)[0])
        for image, truth in load_labeled_images(data, "em_isbi2012")
    ]
    ovule = [
        tifffile.imread(data / f"cellwall_plantseg/ovule_{n}.tif") for n in ("image", "labels")
    ]
    return {
        "em_isbi2012": ("dark-walls", None, slices),
        "em3d_gala": ("dark-walls", None, gala("image")),
        "cellwall_plantseg": ("bright-walls", (0.235, 0.15, 0.15), [ovule]),
        "em3d_gala, boundary maps": ("bright-walls", None, gala("boundary_prob")),
    }
