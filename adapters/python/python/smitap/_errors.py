"""The exceptions. A missing value is none of them: it is None, with a status."""


class Error(Exception):
    """The base of smitap's exceptions. A wrong type is a TypeError, and a file that the system refuses an OSError."""


class NoDeviceError(Error):
    """The machine has no AMD GPU."""


class InvalidError(Error, ValueError):
    """An argument or a variable has a value that cannot be used."""


class UnknownNameError(InvalidError, LookupError):
    """A name stands for no event or device."""


class TraceError(InvalidError):
    """A file is no trace, or is cut or damaged."""


class StateError(Error, RuntimeError):
    """The object is closed, belongs to the process before a fork, or is not ready for this call."""


class UnavailableError(Error):
    """The device, or AMD SMI, does not give that now."""


class DeniedError(UnavailableError, PermissionError):
    """The call needs a permission."""
