import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the directory of data sets; see docs/benchmarks.md")
    parser.addoption("--bounds", action="store_true", help="compile with numba's bounds checks")


def pytest_configure(config):
    if config.getoption("--bounds"):  # numba's usual cache would give kernels without the checks
        cache = config.rootpath / ".bounds_cache"
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(cache))


@pytest.fixture
def data_directory(request):
    directory = request.config.getoption("--data")
    if directory is None:
        pytest.skip("needs --data")
    return directory


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path`, and gives (status, output)."""
    from napari_basins.cli import main  # numba must see the options of pytest_configure

    def run_command(line):
        return main(shlex.split(line)), "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run_command
