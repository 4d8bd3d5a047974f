import pytest
from napari.components import ViewerModel
from napari.utils.notifications import notification_manager
from npe2 import PluginManager
from viewer_driver import SessionDriver, ViewerDriver

from napari_basins.plugin.jobs.warmup import WARM_UP
from napari_basins.plugin.persistence import autosave


@pytest.fixture(autouse=True)
def autosave_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(autosave, "get_autosave_directory", lambda: tmp_path / "autosave")
    return tmp_path / "autosave"


@pytest.fixture(autouse=True)
def disable_warm_up(monkeypatch):
    monkeypatch.setattr(WARM_UP, "schedule", lambda call_when_idle: None)


def run_driver(driver):
    notification_manager.records.clear()
    yield driver
    driver.session.shut_down()
    driver.close_layers()
    driver.session.saver.finish_writing()


@pytest.fixture
def driver(qtbot, autosave_directory):
    """A session without a window."""
    PluginManager.instance().discover()  # only a window does so itself
    yield from run_driver(SessionDriver(ViewerModel(), qtbot))


@pytest.fixture
def gui(make_napari_viewer, qtbot, autosave_directory):
    """A real viewer with the Segment panel."""
    yield from run_driver(ViewerDriver(make_napari_viewer(show=True), qtbot))
