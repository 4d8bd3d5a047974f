"""The registry of grouping methods, by their name in a recipe."""

from typing import Any

from .cells.method import CELLS
from .cluster.method import CLUSTER
from .merge.method import MERGE
from .ncut.method import NCUT
from .nuclei.method import NUCLEI
from .spec import MethodSpec

METHODS: dict[str, MethodSpec[Any]] = {
    "cluster": CLUSTER,
    "ncut": NCUT,
    "merge": MERGE,
    "nuclei": NUCLEI,
    "cells": CELLS,
}
