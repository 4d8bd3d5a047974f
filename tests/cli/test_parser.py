import re
import subprocess
import sys
from pathlib import Path

import pytest

from napari_basins.cli import main

COMMANDS = ("demo", "view", "segment", "fit", "export", "interpolate", "compare")


@pytest.mark.parametrize(
    ("code", "absent_modules"),
    [
        ("import napari_basins.cli as c; c.build_parser().format_help()", "numba napari numpy"),
        ("import napari_basins as nb; nb.segment, nb.read", "napari qtpy magicgui matplotlib"),
        ("import napari_basins.cli.batch", "napari matplotlib pandas pydantic sklearn"),
    ],
)
def test_slow_libraries_are_not_imported(code, absent_modules):
    script = f"{code}; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(absent_modules.split()) & set(modules)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    assert f"napari-basins {command}" in page
    assert options <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize("option", ["--count=0", "--positive=mean", "--positive=mean=nan"])
def test_invalid_values_name_their_option(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["segment", "a.tif", "--out=out", option])
    assert f"argument {option.split('=')[0]}: must be" in capsys.readouterr().err
