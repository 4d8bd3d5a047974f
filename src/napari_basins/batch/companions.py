"""The files that accompany each image, such as its labels or another tool's map."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..io.discovery import get_image_name, is_image
from ..io.label_files import ROI_SUFFIXES
from .inputs import Input

# What this package, Cellpose and ilastik append to an image's name, in order of preference.
_NAME_ENDINGS = ("_labels", "_masks", "_Probabilities", "")


@dataclass(frozen=True)
class FilePattern:
    """Locates one companion file for each image.

    Attributes
    ----------
    text : str
        A path, in which "{name}" stands for the image's name, "{directory}" for its directory and
        "*" for any characters. Or a directory whose files are named like the images.
    option : str
        The command-line option that gave it, for error messages.
    """

    text: str
    option: str

    def find_matches(self, item: Input) -> list[Path]:
        """Return the images and ROI sets that match for `item`, other than itself."""
        pattern = glob.escape(self.text).replace("[*]", "*")
        pattern = pattern.replace("{directory}", glob.escape(str(item.path.parent)))
        name = glob.escape(item.stem)
        if not Path(self.text).is_dir() or is_image(Path(self.text)):
            return _find_images(pattern.replace("{name}", name), item)
        for ending in _NAME_ENDINGS:
            paths = _find_images(f"{pattern}/{name}{ending}.*", item)
            if paths := [p for p in paths if item.stem + ending in (get_image_name((p,)), p.stem)]:
                return paths
        return []

    def find_file(self, item: Input) -> Path:
        """Return the single match for `item`."""
        paths = self.find_matches(item)
        if len(paths) != 1:
            found = f"several files ({', '.join(p.name for p in paths)})" if paths else "no image"
            raise ValueError(f"{self.option} {self.text!r} matches {found} for {item.stem!r}.")
        return paths[0]


def exclude_companions(inputs: Sequence[Input], patterns: Sequence[FilePattern]) -> list[Input]:
    """Return `inputs` without those that accompany another one.

    Raises
    ------
    ValueError
        If a pattern gives one file to several images, or two images to each other.
    """
    companion_paths: set[Path] = set()
    for pattern in patterns:
        owners_by_path = defaultdict(list)
        for item in inputs:
            for path in pattern.find_matches(item):
                owners_by_path[path.resolve()].append(item)
        for path, owners in owners_by_path.items():
            if len(owners) > 1:
                raise ValueError(
                    f"{pattern.option} {pattern.text!r} gives {path.name} to both {owners[0]} and "
                    f"{owners[1]}. Use {{name}} and {{directory}} in the pattern."
                )
            owner_matches = owners_by_path.get(owners[0].path.resolve(), [])
            if any(other.path.resolve() == path for other in owner_matches):
                raise ValueError(
                    f"{pattern.option} {pattern.text!r} does not tell which of {path.name} and "
                    f"{owners[0].path.name} is the image. Use a pattern like {{name}}{path.suffix}."
                )
        companion_paths.update(owners_by_path)
    return [item for item in inputs if item.files[0].resolve() not in companion_paths]


def _find_images(pattern: str, item: Input) -> list[Path]:
    paths = map(Path, sorted(glob.glob(pattern)))  # noqa: PTH207  Path.glob takes no absolute pattern
    return [
        path
        for path in paths
        if (is_image(path) or path.suffix.lower() in ROI_SUFFIXES)
        and path.resolve() != item.path.resolve()
    ]
