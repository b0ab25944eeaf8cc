"""The exceptions. Each tells what became of the load."""

from collections.abc import Iterator
from contextlib import contextmanager

_KEYWORDS = {
    "--on-new-column": "on_new_column",
    "--allow-empty": "allow_empty",
    "--from ": "from_",
    "--key ": "key",
    "--exclude": "exclude",
    "--new-files-only": "new_files_only",
    "--replace-where": "replace_where",
}


class Error(Exception):
    """The base of all of Headrace's exceptions."""


class RefusedError(Error, ValueError):
    """Nothing was loaded, and the same call would fail again: its data or arguments are to blame."""


class FailedError(Error):
    """Nothing was loaded, for a reason other than the data."""


class NotFoundError(FailedError, LookupError):
    """There is no such lake, table, snapshot or prepared load."""


class AlreadyExistsError(FailedError):
    """The table exists, or a running load has the label."""


class AccessError(FailedError):
    """The server did not accept the credentials, or does not allow the call."""


class UnavailableError(FailedError):
    """The server could not be reached, stopped, or did not answer in time."""


class UnknownOutcomeError(Error):
    """The load may have committed. Look up `label`, or load again with it."""

    label: str | None = None


@contextmanager
def committing(label: str) -> Iterator[None]:
    """Gives the label to the exceptions that leave open whether its load has committed."""
    try:
        yield
    except UnknownOutcomeError as error:
        error.label = label
        raise
    except (Error, TypeError):
        raise
    except BaseException as error:  # Whatever a signal's handler raises.
        if vars(error).get("headrace_label") != label:
            vars(error)["headrace_label"] = label
            error.add_note(f"The load is whole or absent. It is safe to load again with its label {label!r}.")
        raise


@contextmanager
def reading_source() -> Iterator[None]:
    """Arrow's C interface turns what a source in Python raises into text. Ctrl-C must stay Ctrl-C."""
    try:
        yield
    except FailedError as error:
        if "Python exception" in str(error) and "\nKeyboardInterrupt\n" in f"{error}\n":
            raise KeyboardInterrupt from None
        raise


@contextmanager
def naming_keywords() -> Iterator[None]:
    """The library's errors name options as the command line does."""
    try:
        yield
    except RefusedError as error:
        if "-o " in str(error):
            error.add_note('In Python, -o NAME=VALUE is the keyword argument NAME="VALUE".')
        for flag, keyword in _KEYWORDS.items():
            if flag in str(error):
                error.add_note(f"In Python, {flag.strip()} is the keyword argument {keyword}.")
        raise
