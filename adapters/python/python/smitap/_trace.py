"""Stored traces."""

from __future__ import annotations

import os
import stat

from ._columns import Columns
from ._errors import InvalidError, TraceError
from ._native import TraceFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from _typeshed import StrOrBytesPath


class Trace:
    """One or several traces. `load` makes one.

    `summary` is the JSON of `smitap report` as a dict. `samples` and `regions` are dicts with the columns of
    `smitap export`, for pandas, polars or pyarrow. `warnings` says what is missing or was thinned.
    A stored JSON summary gives the same object, with no rows.
    """

    def __init__(self, files: TraceFiles, summary: dict[str, Any], regions: Columns, warnings: list[str]) -> None:
        self.summary, self.regions = summary, regions
        self.warnings: list[str] = list(dict.fromkeys([*summary.get("warnings", ()), *warnings]))
        self._files = files
        self._samples: Columns | None = None

    @property
    def samples(self) -> Columns:
        """A row for each reading of each sample. They are unpacked at the first use, into 29 bytes each."""
        if self._samples is None:
            self._samples = Columns(self._files.samples())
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


def _is_json(content: bytes) -> bool:
    """A trace starts with a newline and a length, which may be a brace. No quotation mark follows that."""
    start = content[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"{") and start[1:].lstrip().startswith(b'"')


def _of_summary(name: str, content: bytes) -> Trace:
    import json

    try:
        summary = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise TraceError(f"{name}: it is not valid JSON in UTF-8: {error}") from None
    if not isinstance(summary.get("elapsed_s"), (int, float)) or not {"energy_j", "quality"} <= summary.keys():
        raise TraceError(f"{name}: this JSON is no summary of a run, such as smitap stat -o FILE.json writes")
    nothing = TraceFiles([])
    return Trace(nothing, summary, Columns(nothing.regions()[0]), [])


def _of_traces(files: TraceFiles, partial: bool, pue: float | None, carbon: float | None) -> Trace:
    import json

    regions, warnings, is_damaged = files.regions()
    if is_damaged and not partial:
        raise TraceError("; ".join(warnings) + " (partial=True loads the parts that can be read)")
    summary = json.loads(files.summary(pue, carbon))
    if summary["traces"] == 0:
        raise TraceError("; ".join(warnings))
    return Trace(files, summary, Columns(regions), warnings)


def load(
    *paths: StrOrBytesPath | Iterable[StrOrBytesPath],
    partial: bool = False,
    pue: float | None = None,
    carbon: float | None = None,
) -> Trace:
    """Reads traces that `smitap record`, `SMITAP_OUTPUT` or `open(output=...)` wrote, such as those of all ranks.

    One JSON summary, as `smitap stat` writes it, may take their place. `pue` and `carbon` are those of `summary`.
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
    summaries = [name for name, content in files if _is_json(content)]
    if not summaries:
        if len(files) == 1 and not files[0][1].startswith(b"\n"):
            raise TraceError(f"{files[0][0]}: it is not a trace, and not a JSON summary in UTF-8")
        return _of_traces(TraceFiles(files), partial, pue, carbon)
    if len(files) > 1 or (pue, carbon) != (None, None):
        raise InvalidError(f"{summaries[0]} is a finished summary, so load it alone and without pue or carbon")
    return _of_summary(*files[0])
