"""Asks the user before a pretrained network is downloaded."""

import os
from pathlib import Path

from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

from ...core.features import dinov2
from ...core.pipeline.recipe import Recipe
from ...core.runtime.memory import format_bytes

_approved_repositories: set[str] = set()


def confirm_download(recipe: Recipe) -> None:
    """Return once the network of `recipe`, if any, is on disk or may be downloaded.

    Raises
    ------
    ValueError
        If the user declines.
    ImportError
        If the extra `deep` is not installed.
    """
    if not recipe.uses_parameter("features") or recipe.features != "dinov2":
        return
    if dinov2.REPOSITORY in _approved_repositories or not dinov2.needs_download():
        return
    parent = QApplication.activeWindow()
    dialog = QMessageBox(parent)
    dialog.setWindowTitle("Download DINOv2?")
    dialog.setText(
        f"These features need the network {dinov2.REPOSITORY} "
        f"({format_bytes(dinov2.DOWNLOAD_BYTES)}), which is downloaded once from Hugging Face. "
        "Your images stay on this computer."
    )
    download = dialog.addButton("Download", QMessageBox.ButtonRole.AcceptRole)
    use_copy = dialog.addButton("Use a copy…", QMessageBox.ButtonRole.ActionRole)
    dialog.addButton(QMessageBox.StandardButton.Cancel)
    dialog.exec()
    choice = dialog.clickedButton()
    dialog.deleteLater()
    title = f"The folder with {dinov2.REPOSITORY}"
    if choice is download:
        _approved_repositories.add(dinov2.REPOSITORY)
    elif choice is use_copy and (directory := QFileDialog.getExistingDirectory(parent, title)):
        if not Path(directory, "config.json").is_file():
            raise ValueError(f"That folder has no config.json of {dinov2.REPOSITORY}.")
        os.environ[dinov2.DIRECTORY_VARIABLE] = directory
    else:
        raise ValueError("DINOv2 was not downloaded, so its features are not available.")
