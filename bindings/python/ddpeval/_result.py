from __future__ import annotations

import html
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._entry import Entry, Kind, numpy_of
from ._errors import Error
from ._figures import data_frame, scalars
from ._plot import plot
from ._tensors import decode_string

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Coverage:
    """Which samples were counted. `checked` is false if there was no `dataset_size` to hold their number against."""

    samples: int
    duplicates: int
    missing: int
    per_rank: tuple[int, ...]
    checked: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Provenance:
    """How a result came about: the `library`'s version, the `step`, and by label each metric's name and options.

    The options are all that took effect, be they the metric's own, defaults or built in, as the metric text has them.
    """

    library: str
    step: int
    metrics: dict[str, str]
    options: dict[str, dict[str, str]]


class Result(Mapping[str, Any]):
    """The values of an evaluation, by "LABEL" or "LABEL.PART". They are equal on all ranks.

    A scalar is a Python number. Any other value is a NumPy array over the result's memory; bfloat16 becomes float32.
    Ids and groups that are text come as an array of `str` objects. It can be pickled and copied.
    """

    def __init__(self, handle: _native.ResultHandle) -> None:
        self._handle = handle

    @classmethod
    def from_json(cls, text: str | bytes) -> Result:
        """Reads back what `json()` gave, in this release or an earlier one, and in any language."""
        if not isinstance(text, (str, bytes)):
            raise Error(
                f"text is a {type(text).__name__}, but the text that json() gave is expected; for a file, pass "
                "Path(name).read_bytes()"
            )
        return cls(_native.from_json(text.encode(errors="replace") if isinstance(text, str) else text))

    def __getitem__(self, name: str) -> Any:
        try:
            value = _native.float_scalar(self._handle, name)
        except (Error, TypeError, ValueError) as error:
            raise KeyError(str(error) if isinstance(error, Error) else name) from None
        if value is not None:
            return value
        array = numpy_of(self._handle, name)
        if array.dtype == np.uint8 and name.lower() in self._texts:
            return np.array([decode_string(text) for text in self._texts[name.lower()].split(b"\0")[:-1]], object)
        return array.item() if array.ndim == 0 else array

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        shown = (f"{name}={self[name]!r}" if e.kind is Kind.SCALAR else name for name, e in self.entries.items())
        return f"<ddpeval.Result {', '.join(shown)}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table())}</pre>"

    def __eq__(self, other: object) -> bool:
        """Whether the names and the values are the same. Between two results, NaN equals NaN."""
        if not isinstance(other, Result):
            return super().__eq__(other)
        if self.keys() != other.keys():
            return False
        pairs = ((np.asarray(self[name]), np.asarray(other[name])) for name in self)
        return all(np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f") for a, b in pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        # JSON can't hold a key that is not UTF-8, as a file's name may be.
        return type(self).from_json, (self.json(),), {"_texts": self._texts}

    @cached_property
    def entries(self) -> Mapping[str, Entry]:
        """Each value's metric and kind, in the order of the metrics."""
        listed = _native.entries(self._handle)
        return {name: Entry(name, metric, Kind(kind), self._handle) for name, metric, kind in listed}

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        names = [name for name, entry in self.entries.items() if entry.kind is Kind.TEXT]
        return {name.lower(): numpy_of(self._handle, name).tobytes() for name in names}

    @cached_property
    def provenance(self) -> Provenance | None:
        """None for a comparison, and for a result from the JSON of version 1.0."""
        root = json.loads(self.json())
        if "library" not in root:
            return None
        metrics, options = (
            {label: one[key] for label, one in root["metrics"].items()} for key in ("metric", "options")
        )
        return Provenance(root["library"], root["step"], metrics, options)

    @property
    def coverage(self) -> Coverage:
        return Coverage(*_native.coverage(self._handle))

    @property
    def warnings(self) -> list[str]:
        return list(_native.warnings(self._handle))

    def rows(self, label: str) -> list[NDArray[Any]]:
        """The rows of a `gather` metric, each at its own length."""
        values = self[label]
        if (offsets := self.get(f"{label}.offsets")) is not None:
            return [values[first:last] for first, last in itertools.pairwise(offsets)]
        if (shapes := self.get(f"{label}.shapes")) is not None:
            return [row[tuple(map(slice, shape))] for row, shape in zip(values, shapes, strict=True)]
        return list(values)

    def strings(self, label: str) -> list[str]:
        """Ids or groups that are text, such as "f1.groups", or the rows of a `gather` metric of strings."""
        values = self[label]
        if not isinstance(values, np.ndarray):
            raise Error(f"{label} is a number, not strings; use result[{label!r}]")
        if values.dtype == object:
            return list(values)
        rows = self.rows(label)
        if rows and (rows[0].dtype != np.uint8 or rows[0].ndim != 1):
            raise Error(f"{label} holds rows of {rows[0].dtype}, not strings; use rows()")
        return [decode_string(row) for row in rows]

    def scalars(self, prefix: str = "", class_names: Iterable[object] = ()) -> dict[str, float]:
        """A flat dictionary of floats for a logger: "f1", "recall/CLASS" and "f1.by_group/GROUP", each after `prefix`.

        Matrices, curves, gathered rows and the values of single samples are left out. Classes past `class_names` go
        by their number.
        """
        return scalars(self, self.entries, prefix, [str(name) for name in class_names], self._is_by_id)

    def _is_by_id(self, label: str) -> bool:
        # The options come from the JSON of the whole result, which is not worth writing for groups of many samples.
        if 100 * len(self[f"{label}.groups"]) < self.coverage.samples or self.provenance is None:
            return False
        return self.provenance.options.get(label, {}).get("by") == "id"

    def to_pandas(self, class_names: Iterable[object] = ()) -> Any:
        """A DataFrame with a row for each number, and the columns "name", "group", "class" and "value". Needs pandas.

        For `by=id`, `highest` and `lowest`, "group" holds the id. Matrices, curves and gathered rows are left out.
        """
        return data_frame(self, self.entries, [str(name) for name in class_names])

    def json(self) -> str:
        return _native.json(self._handle)

    def table(self, class_names: Iterable[object] = ()) -> str:
        """Text to print, as `str(result)` gives it. Classes past `class_names` go by their number."""
        return _native.table(self._handle, tuple(map(str, class_names)))

    def plot(self, *labels: str, class_names: Iterable[object] = ()) -> Figure:
        """Draws the curves, confusion matrices and intervals in `labels`, or all, on a new figure. Needs matplotlib."""
        return plot(self, self.entries, labels, [str(name) for name in class_names])


def compare(a: Result, b: Result) -> Result:
    """The paired difference `b - a` of two evaluations of the same samples, which both had `interval=`. Local.

    Each entry "E" of it has the parts "E.low", "E.high", "E.stderr" and a two-sided "E.p_value".
    """
    for name, result in (("a", a), ("b", b)):
        if not isinstance(result, Result):
            raise Error(
                f"{name} is a {type(result).__name__}, but a ddpeval.Result is expected; for a stored one, pass "
                "ddpeval.Result.from_json(Path(name).read_bytes())"
            )
    return Result(_native.compare(a._handle, b._handle))


# A pickle names the class by its module, and must outlast a change to the private ones.
Result.__module__ = Provenance.__module__ = "ddpeval"
