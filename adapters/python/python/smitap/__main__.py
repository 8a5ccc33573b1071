"""The `smitap` command."""

import os
import signal
import sys

from . import _native


def _undo_python_startup() -> None:
    """Gives the command, and a program that it measures, what they would have had without Python."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # In the C locale, Python sets this variable.
    if "LC_CTYPE" in os.environ and os.access("/proc/self/environ", os.R_OK):
        with open("/proc/self/environ", "rb") as file:
            entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        del os.environ["LC_CTYPE"]
        os.environb.update((name, value) for name, _, value in entries if name == b"LC_CTYPE")
    # A file that the command opens must not take the place of a closed standard stream. These are not inherited.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def main() -> int:
    """Runs the command with this process's arguments, and gives its exit status."""
    _undo_python_startup()
    return _native.command(["smitap", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
