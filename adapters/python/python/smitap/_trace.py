"""Stored traces."""

from __future__ import annotations

import os
import stat

from ._errors import InvalidError, TraceError
from ._native import TraceFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from _typeshed import StrOrBytesPath

    from ._columns import Column


class Trace:
    """One or several traces. `load` makes one.

    `summary` is the JSON of `smitap report` as a dict. `samples` and `regions` are dicts with the columns of
    `smitap export`, for `pandas.DataFrame`. `warnings` says what is missing or was thinned.
    """

    def __init__(self, files: TraceFiles, partial: bool) -> None:
        import json

        self.regions: dict[str, Column]
        self.regions, warnings, is_damaged = files.regions()
        if is_damaged and not partial:
            raise TraceError("; ".join(warnings) + " (partial=True loads the parts that can be read)")
        self.summary: dict[str, Any] = json.loads(files.summary())
        if self.summary["traces"] == 0:
            raise TraceError("; ".join(warnings))
        self.warnings: list[str] = list(dict.fromkeys(self.summary["warnings"] + warnings))
        self._files = files
        self._samples: dict[str, Column] | None = None

    @property
    def samples(self) -> dict[str, Column]:
        """A row for each reading of each sample. They are unpacked at the first use, into 29 bytes each."""
        if self._samples is None:
            self._samples = self._files.samples()
        return self._samples

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Trace: {summary['energy_j']} J in {summary['elapsed_s']:.3f} s, {summary['quality']}>"


def _read(path: StrOrBytesPath) -> tuple[str, bytes]:
    name = os.fsdecode(path).encode(errors="replace").decode()
    with open(path, "rb") as file:
        if stat.S_ISCHR(os.fstat(file.fileno()).st_mode):
            raise TraceError(f"{name}: a device is not a trace")
        return name, file.read()


def load(*paths: StrOrBytesPath | Iterable[StrOrBytesPath], partial: bool = False) -> Trace:
    """Reads traces that `smitap record`, `SMITAP_OUTPUT` or `open(output=...)` wrote, such as those of all ranks.

    A file that is cut or damaged raises TraceError. With `partial=True`, what can be read of it is used.
    """
    files = []
    for given in paths:
        if isinstance(given, (str, bytes, os.PathLike)):
            files.append(_read(given))
        elif hasattr(given, "__iter__") and not hasattr(given, "read"):
            files.extend(map(_read, given))
        else:
            raise TypeError(f"a trace is given by its path, not as {type(given).__name__}")
    if not files:
        raise InvalidError("there is no trace to load: no path was given")
    return Trace(TraceFiles(files), partial)
