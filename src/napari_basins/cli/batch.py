"""The commands that take many images: segment, fit and export."""

import math
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from ..batch.companions import FilePattern, exclude_companions
from ..batch.inputs import Input, find_inputs
from ..batch.maps import MapSource
from ..batch.runner import format_summary, segment_inputs
from ..batch.task import Task
from ..core.pipeline.model import Model, RecipeOrModel, get_recipe
from ..core.runtime.progress import emit_warning
from ..io.loading import resolve_recipe_or_model
from .console import check_output_file, print_warnings
from .parser import EXTRAS, MAPS


@print_warnings()
def run_segment(options: Namespace) -> int:
    """Segment the inputs, and return 1 if any failed."""
    task = _build_task(
        options,
        extras=tuple(extra for extra in EXTRAS if getattr(options, extra)),
        chunk_side=options.chunk,
        scheduler=options.scheduler,
        tracks=options.track,
    )
    if options.positive and not options.table:
        raise ValueError("--positive adds a column to the table. Pass --table too.")
    if task.model:
        task.model.check_maps(task.map_sources)
    inputs = _find_inputs(options, task)
    reports = []
    report_iterator = segment_inputs(inputs, options.out, task, options.overwrite)
    for report in tqdm(report_iterator, total=len(inputs), unit="image", leave=False, disable=None):
        reports.append(report)
        for line in (
            report.notices if report.status == "failed" else [*report.notices, report.detail]
        ):
            tqdm.write(f"{report.input}: {line}")
    failures = [report for report in reports if report.status == "failed"]
    for report in failures:
        print(f"FAILED {report.input}: {report.detail}", file=sys.stderr)
    if task.recipe.finds_classes and not task.model and options.table and len(inputs) > 1:
        emit_warning("Each image has its own classes. To compare them, use `fit` and --like.")
    print(format_summary(reports, options.out))
    return int(bool(failures))


@print_warnings()
def run_fit(options: Namespace) -> None:
    """Fit a model to the inputs, and save it."""
    from ..batch.training.fitting import fit_labeled, fit_unlabeled
    from ..batch.training.pairs import find_annotated_images

    if options.labels and options.count:
        raise ValueError("--labels determines the classes or the cut. Omit --count.")
    task = _build_task(options)
    check_output_file(options.out, options.overwrite)
    inputs = _find_inputs(options, task)
    if options.labels:
        pattern = FilePattern(options.labels, "--labels")
        model = fit_labeled(find_annotated_images(inputs, pattern), task)
    else:
        model = fit_unlabeled(inputs, task)
    names = {**model.names, **dict(options.names or ())}
    if options.names and not model.finds_classes:
        raise ValueError("--names names classes, but the model finds objects. Omit --names.")
    if options.names and max(names) > model.max_class_label:
        raise ValueError(
            f"--names has label {max(names)}, but the model's largest class label is "
            f"{model.max_class_label}."
        )
    model.replace(names=names, thresholds=task.get_thresholds()).save(options.out)
    print(f"Saved {options.out}. Apply it with: napari-basins segment --like")


@print_warnings()
def run_export(options: Namespace) -> None:
    """Write the inputs and their labels as a training set."""
    from ..batch.training.export import export_training_set
    from ..batch.training.pairs import find_annotated_images

    inputs = find_inputs(options.inputs, options.out, options.series, options.axes)
    pair_count = export_training_set(
        find_annotated_images(inputs, FilePattern(options.labels, "--labels")),
        options.out,
        options.format,
        channels=options.channel,
        axes=options.axes,
        names=dict(options.names or ()),
        has_objects=options.objects,
    )
    print(f"{pair_count} exported. Training set: {options.out}")


def _find_inputs(options: Namespace, task: Task) -> list[Input]:
    inputs = find_inputs(options.inputs, options.out, options.series, options.axes)
    return exclude_companions(inputs, [source.pattern for source in task.map_sources.values()])


def _build_task(options: Namespace, **fields: Any) -> Task:
    map_sources = {}
    for name in MAPS:
        channel = getattr(options, f"{name}_channel")
        if pattern := getattr(options, name):
            map_sources[name] = MapSource(FilePattern(pattern, f"--{name}"), channel)
        elif channel is not None:
            raise ValueError(f"--{name}-channel needs --{name}.")
    return Task(
        _resolve_method(options),
        count=options.count,
        axes=options.axes,
        spacing=options.spacing and _parse_spacing(options.spacing),
        map_sources=map_sources,
        thresholds=dict(options.positive or ()),
        **fields,
    )


def _resolve_method(options: Namespace) -> RecipeOrModel:
    """Return the recipe or model, with the channels that the options select."""
    if options.like and options.recipe:
        raise ValueError("--like has its own recipe. Omit --recipe.")
    method = resolve_recipe_or_model(options.like or options.recipe or "classes")
    recipe = get_recipe(method)
    if options.channel:
        recipe = recipe.replace(channels=tuple(options.channel))
    if options.nuclear_channel is not None:
        recipe = recipe.replace(nuclear_channel=options.nuclear_channel)
    return method.replace(recipe=recipe) if isinstance(method, Model) else recipe


def _parse_spacing(words: Sequence[str]) -> tuple[float, ...]:
    """Parse "2 0.5 0.5" or "2,0.5,0.5". Commas in several words would be decimal separators."""
    try:
        spacing = tuple(map(float, words[0].split(",") if len(words) == 1 else words))
        if all(0 < step < math.inf for step in spacing):
            return spacing
    except ValueError:
        pass
    raise ValueError(f"--spacing takes positive numbers like 2 0.5 0.5, not {' '.join(words)}.")
