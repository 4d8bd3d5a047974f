"""Patch embeddings of DINOv2 (Oquab et al., 2024). They need the extra `deep`."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from ..basins.oversegmentation import Oversegmentation
from ..filters.normalization import WHITE
from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from ..runtime.memory import check_memory
from ..runtime.optional import import_optional
from ..runtime.progress import report_progress
from .cell_grid import CellGrid

REPOSITORY = "facebook/dinov2-small"
DOWNLOAD_BYTES = 88_000_000
DIRECTORY_VARIABLE = "NAPARI_BASINS_DINOV2"  # names a local copy of the repository

_PATCH_SIDE = 14  # pixels
_EMBEDDING_LENGTH = 384
_TILE_PATCHES = 37  # the side that the network was trained on
_MIN_OVERLAP_PATCHES = 4
CHUNK_MARGIN = (_TILE_PATCHES + 2) * _PATCH_SIDE  # pixels: every tile near a chunk's core is whole

_FILE_NAMES = ("config.json", "model.safetensors")
# ImageNet's statistics, with which the network's inputs were standardized.
_INPUT_MEANS = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
_INPUT_DEVIATIONS = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
_POOLING_FACTORS = (1, 2, 2)  # embeddings are interpolated to these cells before they are pooled

_cached_patches: WeakKeyDictionary[MultichannelImage, Array] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class BasinEmbeddings:
    """The mean embedding of each of the basins 1..n, as the product ``pooling @ patches``.

    There are far fewer patches than basins, so a linear map is applied to the patches.
    """

    pooling: Any  # sparse (basins, patches) float32
    patches: Array  # (patches, columns) float32

    def get_rows(self, indices: Array) -> Array:
        """Return the embeddings of some basins, indexed from 0."""
        return self.pooling[indices] @ self.patches

    def project_rows(self, weights: Array) -> Array:
        """Return all embeddings multiplied by (columns, outputs) `weights`."""
        return self.pooling @ (self.patches @ weights)


def count_embedding_columns(channel_count: int) -> int:
    """Return the length of an embedding. The network takes three channels at a time."""
    return _EMBEDDING_LENGTH * math.ceil(channel_count / 3)


def needs_download() -> bool:
    """Return whether the first use would download the network. This makes no request."""
    if os.environ.get(DIRECTORY_VARIABLE):
        return False
    hub = import_optional("huggingface_hub", "deep")
    paths = (hub.try_to_load_from_cache(REPOSITORY, name) for name in _FILE_NAMES)
    return not all(isinstance(path, str) for path in paths)


def embed_basins(oversegmentation: Oversegmentation) -> BasinEmbeddings:
    """Embed a normalized image, plane by plane. The patches are cached while the image lives."""
    image = oversegmentation.image
    patch_grid = CellGrid.from_factors(image, (1, _PATCH_SIDE, _PATCH_SIDE))
    if image not in _cached_patches:
        _cached_patches[image] = _embed_image(image, patch_grid)
    grid = CellGrid.from_factors(image, _POOLING_FACTORS)
    interpolation = reduce(
        lambda first, second: scipy.sparse.kron(first, second, "csr"),
        (_build_interpolation(grid, patch_grid, axis) for axis in range(3)),
    )
    pooling = grid.build_pooling_matrix(oversegmentation) @ interpolation
    return BasinEmbeddings(pooling, _cached_patches[image])


def _build_interpolation(grid: CellGrid, patch_grid: CellGrid, axis: int) -> Any:
    """Return the sparse (cells, patches) matrix of linear interpolation along `axis`."""
    factor = grid.factors[axis]
    patch_side = patch_grid.factors[axis]
    origin = grid.origin[axis]
    centers = (np.arange(grid.shape[axis]) + origin // factor + 0.5) * factor
    positions = (centers / patch_side - 0.5 - origin // patch_side).clip(
        0, patch_grid.shape[axis] - 1
    )
    distances = abs(positions[:, np.newaxis] - np.arange(patch_grid.shape[axis]))
    return scipy.sparse.csr_array(np.maximum(1 - distances, 0), dtype=np.float32)


def _embed_image(image: MultichannelImage, grid: CellGrid) -> Array:
    """Return the (patches, columns) embeddings, blended where tiles overlap."""
    shape = (*grid.shape, math.ceil(image.channel_count / 3), _EMBEDDING_LENGTH)
    check_memory(4 * math.prod(shape), 'features="dinov2"', "Crop the image or use chunks.")
    network = _load_network(os.environ.get(DIRECTORY_VARIABLE))
    sums = np.zeros(shape, np.float32)
    weight_sums = np.zeros((*shape[:-1], 1), np.float32)
    frame_shape = image.get_placement().frame_shape
    row_spans, column_spans = (_iterate_tile_spans(grid, frame_shape[i], i) for i in (1, 2))
    tiles = list(product(range(shape[0]), row_spans, column_spans, range(shape[3])))
    for index, (z, rows, columns, group) in enumerate(tiles):
        report_progress("Computing DINOv2 features", index / len(tiles))
        pixels = image.values[3 * group : 3 * group + 3, z]
        for axis, span in ((1, rows), (2, columns)):
            indices = np.arange(span.start * _PATCH_SIDE, span.stop * _PATCH_SIDE)
            pixels = pixels.take(indices - grid.origin[axis] % _PATCH_SIDE, axis, mode="clip")
        weights = np.outer(_compute_ramp(rows), _compute_ramp(columns))[..., np.newaxis]
        sums[z, rows, columns, group] += weights * _embed_tile(network, pixels)
        weight_sums[z, rows, columns, group] += weights
    sums /= weight_sums
    return sums.reshape(math.prod(grid.shape), -1)


def _iterate_tile_spans(grid: CellGrid, frame_length: int, axis: int) -> Iterator[slice]:
    """Yield the patches of each tile. Tiles are laid out in the frame, so that chunks agree."""
    first_patch = grid.origin[axis] // _PATCH_SIDE
    patch_count = max(math.ceil(frame_length / _PATCH_SIDE), first_patch + grid.shape[axis])
    covered_count = max(patch_count - _MIN_OVERLAP_PATCHES, 1)
    tile_count = math.ceil(covered_count / (_TILE_PATCHES - _MIN_OVERLAP_PATCHES))
    for tile in range(tile_count):
        start = tile * covered_count // tile_count - first_patch
        stop = (tile + 1) * covered_count // tile_count + _MIN_OVERLAP_PATCHES - first_patch
        if stop > 0 and start < grid.shape[axis]:
            yield slice(max(start, 0), min(stop, grid.shape[axis]))


def _compute_ramp(span: slice) -> Array:
    """Return blending weights that rise with the distance from a tile's border."""
    distances = np.arange(1, span.stop - span.start + 1, dtype=np.float32)
    return np.minimum(distances, distances[::-1])


def _embed_tile(network: Any, pixels: Array) -> Array:
    """Return the (rows, columns, length) embeddings of one to three channels, repeated to three."""
    torch = import_optional("torch", "deep")
    inputs = (pixels[np.arange(3) % len(pixels)] / WHITE - _INPUT_MEANS) / _INPUT_DEVIATIONS
    with torch.inference_mode():
        tokens = network(torch.from_numpy(inputs[np.newaxis]).to(network.device)).last_hidden_state
    patches = tokens[0, 1:].cpu().numpy()  # token 0 describes the whole tile
    return patches.reshape(pixels.shape[1] // _PATCH_SIDE, -1, _EMBEDDING_LENGTH)


@lru_cache(maxsize=1)
def _load_network(directory: str | None) -> Any:
    # Mesa's OpenGL drivers export their own LLVM, and loading Triton's after it crashes the
    # process. torch imports Triton only if it can, and inference does not use it.
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    torch = import_optional("torch", "deep")
    transformers = import_optional("transformers", "deep")
    if directory and not all(Path(directory, name).is_file() for name in _FILE_NAMES):
        raise ValueError(
            f"{DIRECTORY_VARIABLE}={directory!r} must be a directory with "
            f"{' and '.join(_FILE_NAMES)} from {REPOSITORY}."
        )
    is_download = needs_download()
    report_progress("Downloading DINOv2" if is_download else "Loading DINOv2", 0)
    try:
        network = transformers.Dinov2Model.from_pretrained(
            directory or REPOSITORY,
            local_files_only=not is_download,
            use_safetensors=True,
            dtype=torch.float32,
        )
    except OSError as error:
        raise OSError(
            f"Cannot load {directory or REPOSITORY}: {error} Without a connection, set "
            f"{DIRECTORY_VARIABLE} to a directory with a copy of {REPOSITORY}."
        ) from error
    if (network.config.hidden_size, network.config.patch_size) != (_EMBEDDING_LENGTH, _PATCH_SIDE):
        raise ValueError(
            f"{DIRECTORY_VARIABLE}={directory!r} holds another network than {REPOSITORY}."
        )
    return network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
