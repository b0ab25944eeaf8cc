"""What has threads, and so must end before the interpreter does."""

import atexit
import os
import weakref
from typing import Self

from headrace._errors import FailedError

_open: "weakref.WeakSet[Resource]" = weakref.WeakSet()


class OfProcess:
    """Neither threads nor a catalog's connections survive a fork."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise FailedError(f"this {type(self).__name__} was made before a fork; make one in each process")


class Resource(OfProcess):
    def __init__(self) -> None:
        super().__init__()
        _open.add(self)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@atexit.register
def _close_all() -> None:
    for resource in list(_open):
        resource.close()


os.register_at_fork(after_in_child=_open.clear)
