"""The state of annotating a directory image by image. It knows no GUI."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from threading import Lock

from ...core.runtime.compilation import Array
from ...io.atomic import check_writable
from ...io.image_file import ImageFile
from ...io.label_files import get_label_suffix, read_labels, write_labels
from ..checksums import compute_checksum
from ..identity import InputMatcher
from ..inputs import Input, find_inputs
from ..manifest import AnnotationStatus, Manifest, ManifestEntry
from .pairs import AnnotatedImage


class AnnotationQueue:
    """The images at some paths, each pending, done or skipped, and their annotations.

    Every change is written to `annotation_directory` at once, so a new queue on the same paths
    resumes. An annotation is the label file that a batch would write there, so the queue can also
    correct a batch's labels. Images are addressed by their index, and none is kept in memory.
    Methods may be called from any thread.

    Attributes
    ----------
    inputs : list of Input
    names : list of str
        Unique, and the same in every session.
    """

    def __init__(
        self, paths: Iterable[Path], annotation_directory: Path, axes: str | None = None
    ) -> None:
        found_inputs = find_inputs(paths, annotation_directory, axes=axes)
        self.inputs = _exclude_annotations(found_inputs, annotation_directory)
        annotation_directory.mkdir(parents=True, exist_ok=True)
        check_writable(annotation_directory)
        self.annotation_directory = annotation_directory
        self._axes = axes
        self._manifest = Manifest(annotation_directory)
        self._matcher = InputMatcher(self._manifest)
        self._write_lock = Lock()
        self.names = self._matcher.assign_names(self.inputs)

    def __len__(self) -> int:
        return len(self.inputs)

    def get_status(self, index: int) -> AnnotationStatus:
        """Return whether an image is pending, done or skipped."""
        entry = self._manifest.entries.get(self.names[index])
        return (entry and entry.annotation_status) or "pending"

    def count_statuses(self) -> Counter[AnnotationStatus]:
        """Return the number of images of each status."""
        return Counter(map(self.get_status, range(len(self))))

    def find_next_pending(self, index: int = -1) -> int | None:
        """Return the first pending image after `index`, wrapping around; None if no other is.

        Without `index`, that is the image at which to resume.
        """
        indices = [*range(index + 1, len(self)), *range(index)]
        return next((other for other in indices if self.get_status(other) == "pending"), None)

    def read_image(self, index: int) -> ImageFile:
        """Read an image."""
        return self.inputs[index].read_image(self._axes)

    def get_annotation_path(self, index: int, image: ImageFile) -> Path:
        """Return where the annotation of `image`, which has this `index`, is saved."""
        entry = self._manifest.entries.get(self.names[index])
        suffix = (entry and entry.label_suffix) or get_label_suffix(image)
        return self.annotation_directory / f"{self.names[index]}_labels{suffix}"

    def read_annotation(self, index: int, image: ImageFile) -> ImageFile | None:
        """Read the saved labels onto the grid of `image`; None if there are none yet."""
        path = self.get_annotation_path(index, image)
        return read_labels(path, like=image) if path.exists() else None

    def save_annotation(
        self,
        index: int,
        image: ImageFile,
        labels: Array,
        status: AnnotationStatus = "done",
        names: Mapping[int, str] | None = None,
    ) -> None:
        """Save `labels`, which are on the label axes of `image`. A draft stays "pending"."""
        with self._write_lock:
            path = self.get_annotation_path(index, image)
            write_labels(path, labels, image, names)
            # Without `settings`, a batch into this directory refuses to replace the annotation.
            entry = replace(
                self._build_entry(index),
                label_suffix=path.name.removeprefix(f"{self.names[index]}_labels"),
                outputs=self._get_other_outputs(index) | {"labels": compute_checksum([path])},
                annotation_status=status,
            )
            self._manifest.add_entry(entry)

    def set_status(self, index: int, status: AnnotationStatus) -> None:
        """Mark an image; its saved labels stay. Only one with labels can be done."""
        with self._write_lock:
            entry = self._manifest.entries.get(self.names[index]) or self._build_entry(index)
            if status == "done" and "labels" not in entry.outputs:
                raise ValueError(f"{entry.name} cannot be done: it has no saved annotation.")
            self._manifest.add_entry(replace(entry, annotation_status=status))

    def list_done_images(self) -> list[AnnotatedImage]:
        """Return the finished images, for `export_training_set` or `fit_labeled`."""
        entries = map(self._manifest.entries.get, self.names)
        return [
            AnnotatedImage(
                entry.name, item, self.annotation_directory / entry.get_output_path("labels")
            )
            for item, entry in zip(self.inputs, entries, strict=True)
            if entry and entry.annotation_status == "done"
        ]

    def _build_entry(self, index: int) -> ManifestEntry:
        return self._matcher.build_entry(self.inputs[index], self.names[index])

    def _get_other_outputs(self, index: int) -> dict[str, str | None]:
        """Return a batch's outputs for an image, but not the one that puts it in the reports."""
        entry = self._manifest.entries.get(self.names[index])
        outputs = entry.outputs if entry else {}
        return {kind: checksum for kind, checksum in outputs.items() if kind != "summary"}


def _exclude_annotations(inputs: list[Input], annotation_directory: Path) -> list[Input]:
    """Return `inputs` without the label files from other sources that lie among them."""
    label_stems = {f"{item.stem}_labels" for item in inputs}
    directory = annotation_directory.resolve()
    return [
        item
        for item in inputs
        if item.stem not in label_stems or item.path.parent.resolve() != directory
    ]
