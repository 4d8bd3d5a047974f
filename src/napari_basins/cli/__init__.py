"""The command line. A command's module is imported only to run it, so ``--help`` is instant."""

import io
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from .parser import build_parser

_EXIT_NOT_STARTED = 2
_EXIT_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 1 if an input failed, and 2 if nothing could be started."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # file names may not fit its encoding
    options = build_parser().parse_args(arguments)
    try:
        return resolve_name(f"{__name__}.{options.handler}")(options) or 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"napari-basins: {error}", file=sys.stderr)
        return _EXIT_NOT_STARTED
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
