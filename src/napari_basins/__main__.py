"""``python -m napari_basins``."""

import sys

from .cli import main

sys.exit(main())
