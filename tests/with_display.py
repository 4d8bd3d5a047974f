"""Run a command where napari can open a window: on Linux without a display, under Xvfb."""

import os
import shutil
import subprocess
import sys

PACKAGES = """
    xvfb xauth libgl1 libegl1 libgl1-mesa-dri libglx-mesa0 libdbus-1-3 libfontconfig1
    fonts-dejavu-core libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1
    libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0
""".split()  # noqa: SIM905


def is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout.startswith("installed")


def install_packages():
    missing = [package for package in PACKAGES if not is_installed(package)]
    if missing and os.geteuid():
        sys.exit(f"The tests need a display. Run:\n  sudo apt-get install {' '.join(missing)}")
    if missing:
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-qq", *missing], check=True, env=environment)


if __name__ == "__main__":
    command = sys.argv[1:]
    if sys.platform == "linux" and not any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"])):
        if shutil.which("apt-get"):
            install_packages()
        if not shutil.which("xvfb-run"):
            sys.exit("The tests need a display. Install Xvfb.")
        command = ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1366x768x24", *command]
    sys.exit(subprocess.run(command).returncode)
