"""A line that shows how far a load has come, on a terminal or in a notebook."""

import os
import shutil
import sys
import time
from contextlib import suppress

from headrace import _native

_QUIET_SECONDS = 0.5  # A load that ends sooner shows nothing, unless it was asked to.
_REDRAW_SECONDS = 0.1


def _is_in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _is_on_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # The stream may be None, or closed.
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return False


class Progress:
    """For one thread at a time. `wanted` is the option `progress`."""

    def __init__(self, wanted: object) -> None:
        if not isinstance(wanted, bool | None):
            raise TypeError(f"progress must be True, False or None, not {type(wanted).__name__}")
        self.is_shown = _is_in_notebook() or _is_on_terminal() if wanted is None else wanted
        self._started = time.monotonic()
        self._due = self._started + (0 if wanted else _QUIET_SECONDS)
        self._rows = self._bytes = 0
        self._width = 0  # Of the line that is on show.

    def add(self, rows: int, size: int) -> None:
        self.show(self._rows + rows, self._bytes + size, None)

    def show(self, rows: int, size: int, total: int | None) -> None:
        self._rows, self._bytes = rows, size
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _REDRAW_SECONDS
        room = shutil.get_terminal_size().columns - 1  # A line that wraps could not be drawn over.
        line = _native.progress_line(rows, size, total, now - self._started, room)[:room]
        self._write("\r" + line.ljust(self._width))
        self._width = len(line)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        """Erases the line."""
        if self._width:
            self._write("\r" + " " * self._width + "\r")

    def _write(self, text: str) -> None:
        # A notebook shows stderr in the colour of errors.
        stream = sys.stdout if _is_in_notebook() else sys.stderr
        with suppress(OSError, ValueError):  # A closed stream must not fail the load.
            print(text, end="", file=stream, flush=True)
