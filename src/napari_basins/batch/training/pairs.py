"""Images with their label files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.runtime.compilation import Array
from ...core.runtime.progress import emit_warning
from ...io.image_file import ImageFile
from ...io.label_files import read_labels
from ..companions import FilePattern, exclude_companions
from ..frames import Frame, Frames
from ..identity import InputMatcher
from ..inputs import Input
from ..manifest import Manifest
from ..naming import assign_names


@dataclass(frozen=True)
class AnnotatedImage:
    """An input, its label file, and a name that is unique among its set."""

    name: str
    input: Input
    label_path: Path

    def read_labels(self, image: ImageFile) -> ImageFile:
        """Read the labels onto the grid of `image`, and return them in the standard layout."""
        return read_labels(self.label_path, like=image).standardize_layout()


def iterate_labeled_frames(frames: Frames, labels: ImageFile) -> Iterator[tuple[int, Frame, Array]]:
    """Yield each frame's position, the frame and its labels.

    Of a time series, the frames without any label are taken as not annotated, and are omitted.
    """
    for position, index in enumerate(frames):
        frame_labels = np.asarray(labels.data[frames.get_label_index(index)])
        if len(frames) == 1 or frame_labels.any():
            yield position, frames[index], frame_labels


def find_annotated_images(inputs: Sequence[Input], pattern: FilePattern) -> list[AnnotatedImage]:
    """Pair each input with its label file, and warn about those that have none.

    `pattern` may name the directory of a batch or an `AnnotationQueue`. Of a queue, only the
    images that are marked as done count.
    """
    inputs = exclude_companions(inputs, [pattern])
    manifest = Manifest(Path(pattern.text))
    names = (
        InputMatcher(manifest).assign_names(inputs) if manifest.entries else assign_names(inputs)
    )
    is_queue = any(entry.annotation_status for entry in manifest.entries.values())
    annotated_images = []
    unlabeled_names = []
    for item, name in zip(inputs, names, strict=True):
        label_path = None
        if entry := manifest.entries.get(name):
            if entry.annotation_status == "done" or not is_queue:
                label_path = manifest.directory / entry.get_output_path("labels")
        elif not manifest.entries or (name == item.stem and not is_queue):
            label_path = pattern.find_file(item) if pattern.find_matches(item) else None
        if label_path and label_path.exists():
            annotated_images.append(AnnotatedImage(name, item, label_path))
        else:
            unlabeled_names.append(name)
    if not annotated_images:
        raise ValueError(f"{pattern.option} {pattern.text!r} has labels for none of the images.")
    if unlabeled_names:
        emit_warning(
            f"Skipped {len(unlabeled_names)} of {len(inputs)} images that have no finished "
            f"labels, such as {unlabeled_names[0]}."
        )
    return annotated_images
