"""Output names. They include a directory's name only where that tells two inputs apart."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from pathlib import Path

from .inputs import Input, normalize_path


def assign_names(
    inputs: Sequence[Input],
    known_names: Sequence[str | None] = (),
    reserved_names: Collection[str] = (),
) -> list[str]:
    """Return a name for each input that is unique in any letter case.

    An input keeps its entry of `known_names` if that is not None. The others avoid
    `reserved_names`, which belong to the inputs of earlier runs.
    """
    names = {index: name for index, name in enumerate(known_names) if name is not None}
    used_names = {name.casefold() for name in (*names.values(), *reserved_names)}
    paths_by_stem = defaultdict(list)
    for item in inputs:
        paths_by_stem[item.stem.casefold()].append(normalize_path(item.path))
    same_stem_paths = [paths_by_stem[item.stem.casefold()] for item in inputs]
    # Unique stems go first, so that no derived name takes theirs.
    for index in sorted(range(len(inputs)), key=lambda index: len(same_stem_paths[index]) > 1):
        if index not in names:
            candidates = _generate_candidates(inputs[index], same_stem_paths[index])
            names[index] = next(
                name
                for name in map(_replace_surrogates, candidates)
                if name.casefold() not in used_names
            )
            used_names.add(names[index].casefold())
    return [names[index] for index in range(len(inputs))]


def generate_numbered_names(name: str) -> Iterator[str]:
    """Yield `name`, then `name` with "_2", "_3" and so on."""
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _generate_candidates(item: Input, same_stem_paths: list[Path]) -> Iterator[str]:
    path = normalize_path(item.path)
    other_paths = [other for other in same_stem_paths if other != path]
    if len(same_stem_paths) == 1:
        yield item.stem
        # An earlier run has taken the name. Its input is a sibling, or in an unknown directory.
        siblings = (other for other in path.parent.glob("*") if other != path)
        other_paths = [other for other in siblings if other.stem == path.stem]
        other_paths = other_paths or [Path(path.name)]
    parts = [*_find_distinguishing_directories(path, other_paths), item.stem]
    if path.suffix and any(other.parent == path.parent for other in other_paths):
        parts.append(path.suffix.removeprefix("."))
    yield from generate_numbered_names("_".join(parts))


def _find_distinguishing_directories(path: Path, other_paths: list[Path]) -> list[str]:
    """Return the names of the nearest ancestors that separate `path` from `other_paths`."""
    names: list[str] = []
    directories = [other.parent for other in other_paths if other.parent != path.parent]
    for ancestor in path.parents:
        matching = [directory for directory in directories if directory.name == ancestor.name]
        if len(matching) < len(directories) and ancestor.name:
            names.insert(0, ancestor.name)
        directories = [directory.parent for directory in matching]
    return names


def _replace_surrogates(name: str) -> str:
    """Replace the bytes of a file name that are not UTF-8, which no table could hold."""
    return name.encode(errors="replace").decode().replace("?", "_")
