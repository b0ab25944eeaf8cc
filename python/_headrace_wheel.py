"""What a wheel needs beside the package. It is apart, so that starting the program does not import that."""

import os
import signal
import sys

_PACKAGE = os.path.join(os.path.dirname(__file__), "headrace")


def find_authorities() -> None:
    """A wheel's own OpenSSL looks for certificates where it was built. Python knows where they are."""
    if not os.path.isdir(_PACKAGE + ".libs"):
        return
    import ssl

    paths = ssl.get_default_verify_paths()
    for variable, path in (("SSL_CERT_FILE", paths.cafile), ("SSL_CERT_DIR", paths.capath)):
        if path:
            os.environ.setdefault(variable, path)


def run_program() -> None:
    """The script `headrace`. The program takes this process over, so that signals reach it."""
    find_authorities()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(os.path.join(_PACKAGE, "bin", "headrace"), ["headrace", *sys.argv[1:]])
