import sys

import napari_basins as nb
from napari_basins.cli import main


def test_demo_writes_its_files_without_a_window(run):
    assert run("demo --no-window")[0] == 0
    for name in ("labels.tif", "overlay.png", "curve.png"):
        assert nb.read(f"basins-demo/tissue_{name}").data.max() > 1


def test_view_without_a_qt_binding_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setitem(sys.modules, "qtpy.QtWidgets", None)
    assert main(["view"]) == 2
    assert 'pip install "napari-basins[all]"' in capsys.readouterr().err
