"""Packed columns, which NumPy, pandas, polars and pyarrow take whole."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Literal

_NO_VALUE = -(2**63)


class Column:
    """A read-only sequence with None for a missing value. `numpy.asarray` makes no Python object for each value.

    As an array, integers of which any is missing become floats with NaN, as they do in `pandas.read_csv`.
    """

    def __init__(self, data: bytes, code: Literal["B", "I", "q", "d"], labels: list[Any] | None = None) -> None:
        self._data, self._code, self._labels = data, code, labels

    def _with_labels(self, labels: list[Any]) -> Column:
        """A column with the label that each of this one's numbers picks."""
        return Column(self._data, self._code, labels)

    def _numbers(self) -> memoryview[Any]:
        return memoryview(self._data).cast(self._code)

    def _value(self, number: Any) -> Any:
        if self._labels is not None:
            return self._labels[number]
        return None if number == _NO_VALUE or number != number else number

    def __len__(self) -> int:
        return len(self._numbers())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Column(self._numbers()[index].tobytes(), self._code, self._labels)
        return self._value(self._numbers()[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self._value, self._numbers())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        stored = array = numpy.frombuffer(self._data, self._code)
        if self._labels is not None:
            if all(label is None or isinstance(label, str) for label in self._labels):
                array = numpy.array(self._labels, object)[stored]
            else:
                array = numpy.array(self._labels, float if None in self._labels else None)[stored]
        elif self._code == "q" and (missing := stored == _NO_VALUE).any():
            array = numpy.where(missing, numpy.nan, stored)
        if dtype is not None:
            array = array.astype(dtype, copy=False)
        if copy is False and array is not stored:
            raise ValueError("this column cannot become an array without a copy")
        return array.copy() if copy and array is stored else array

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """The column in Arrow's PyCapsule interface, where a missing value is null."""
        return _native.array_capsules(self)

    def __repr__(self) -> str:
        return f"<Column of {len(self)}: {', '.join(map(repr, self[:5]))}{', ...' if len(self) > 5 else ''}>"


class Columns(dict[str, Column]):
    """Columns of one length by their names, which are also a table in Arrow's PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _native.stream_capsule(list(self.items()))
