"""A function of the user's as a metric."""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _torchmetrics
from ._errors import Error
from ._parameters import Parameters, call_with

# A function may have a parameter of such a name for an input.
_OPTIONS_OF_INPUTS = ("by", "per", "mask", "weight")
_LONGEST_NAME = 50


@dataclass(frozen=True, eq=False, repr=False)
class CustomMetric:
    """What `from_samples` and `from_rows` give. It holds no state, so any number of evaluations may share it."""

    _function: Callable[..., Any]
    _of_rows: bool
    _inputs: tuple[str, ...]
    _keywords: tuple[str, ...]
    _finish: Callable[..., Any] | None
    _options: Mapping[str, object]

    def __repr__(self) -> str:
        arguments = [self._name, *map(repr, self._inputs)]
        arguments += [] if self._finish is None else [f"finish={_name_of(self._finish)}"]
        arguments += [f"{option}={value!r}" for option, value in self._options.items()]
        return f"ddpeval.{'from_rows' if self._of_rows else 'from_samples'}({', '.join(arguments)})"

    @property
    def _name(self) -> str:
        return _name_of(self._function)

    @property
    def _settings(self) -> str:
        """A checksum of the numbers and words that `functools.partial` gave the functions, if it gave any."""
        settings = [*_settings_of(self._function), *_settings_of(self._finish)]
        return f":{zlib.crc32(ascii(settings).encode()):08x}" if settings else ""

    @property
    def _checks_ignored(self) -> bool:
        """Whether it is known to count ignored labels or not, so that `Callbacks` can refuse just those."""
        is_known = self._package == "sklearn" or _torchmetrics.knows_ignore_index(self._function)
        return is_known and self._of_rows and "target" in self._inputs

    @property
    def _may_count_ignored(self) -> bool:
        """Whether it might count ignored labels with no error, and nobody has said that this is right."""
        return "target" in self._inputs and not self._checks_ignored and "ignore_index" not in self._options

    @property
    def _package(self) -> str:
        return _package_of(self._function)

    def _call(self, values: Sequence[Any]) -> Any:
        function = self._function
        if _torchmetrics.is_torchmetrics(function):
            function = functools.partial(_torchmetrics.computed, function)
        return call_with(function, values, self._keywords)


def from_samples(
    function: Callable[..., Any], /, *inputs: str, finish: Callable[..., Any] | None = None, **options: object
) -> CustomMetric:
    """A metric that is the exact mean of a value for each sample. It takes constant memory.

    Args:
        function: gets each batch's `inputs` as `update` got them, and gives [B] or [B, K]. It must not change them.
        inputs: their names, in the order of its parameters. By default the parameters' own names.
        finish: gets the K means as floats, and gives a number, an array or a dictionary of parts.
        options: those that every metric has, such as `by="group"` or `highest=10`.
    """
    if _torchmetrics.is_torchmetrics(function):
        raise Error(f"a {_name_of(function)} gives no value for each sample; pass it to from_rows")
    if finish is not None and not callable(finish):
        raise Error(f"finish is a {type(finish).__name__}, but a function of the means is expected")
    return _declared(function, False, inputs, finish, options)


def from_rows(function: Callable[..., Any], /, *inputs: str, **options: object) -> CustomMetric:
    """A metric that is a function of all samples, each once and in the order of their ids. One rank calls it.

    Args:
        function: gets `inputs` as NumPy arrays, and gives a number, an array or a dictionary of parts. It may be an
            object of TorchMetrics.
        inputs: their names, in the order of its parameters. By default the parameters' own names, where those that
            scikit-learn and TorchMetrics use stand for "prediction" and "target".
        options: those that every metric has, such as `by="group"`.
    """
    return _declared(function, True, inputs, None, options)


def as_custom(metric: object) -> CustomMetric | None:
    """None for the text of a metric."""
    if isinstance(metric, CustomMetric):
        return metric
    if not callable(metric):
        return None
    if _torchmetrics.is_torchmetrics(metric) or _package_of(metric) == "sklearn" or isinstance(metric, type):
        return from_rows(metric)
    raise Error(
        f"the metrics hold the bare function {_name_of(metric)}; pass ddpeval.from_samples(function) if it gives a "
        "value for each sample of a batch, or ddpeval.from_rows(function) if it needs all samples at once"
    )


def _declared(
    function: Any, of_rows: bool, inputs: Sequence[str], finish: Any, options: Mapping[str, object]
) -> CustomMetric:
    if not callable(function):
        raise Error(f"the first argument is a {type(function).__name__}, but a function is expected")
    name = _name_of(function)
    if isinstance(function, type):
        raise Error(f"{name} is a class; pass an object of it, as in {name}(...)")
    if not all(isinstance(one, str) and re.fullmatch(r"[^\s,\0]+", one) for one in inputs):
        raise Error(f'the inputs of {name} are {inputs!r}; give each name by itself, as in "prediction", "target"')
    is_object = _torchmetrics.is_torchmetrics(function)
    parameters = _torchmetrics.parameters_of(function, name) if is_object else Parameters(function, name)
    names = tuple(one.lower() for one in inputs) or parameters.meant_inputs()
    if not names:
        raise Error(f'{name} does not say what it takes; list its inputs after it, as in "prediction", "target"')
    parameters.check_order(names)
    for option, value in options.items():
        if parameters.has(option) and value is not None and option not in _OPTIONS_OF_INPUTS:
            raise Error(f"{option}= would not reach {name}; pass functools.partial({name}, {option}=...)")
    return CustomMetric(function, of_rows, names, parameters.keywords(names), finish, options)


def _settings_of(function: Any) -> Iterator[tuple[object, object]]:
    while isinstance(function, functools.partial):
        for key, value in [*enumerate(function.args), *sorted(function.keywords.items())]:
            # Each rank has its own device, and a function may write to a list.
            if key != "device" and (plain := _as_plain(value)) is not None:
                yield key, plain
        function = function.func


def _as_plain(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_as_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (bool, int, float, str) else None


def _without_partial(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _package_of(function: Any) -> str:
    return str(getattr(_without_partial(function), "__module__", "")).partition(".")[0]


def _name_of(function: Any) -> str:
    """The same in every process. A lambda has only its code to go by."""
    function = _without_partial(function)
    name = str(getattr(function, "__name__", type(function).__name__))
    if name == "<lambda>" and (code := getattr(function, "__code__", None)) is not None:
        constants = [one for one in code.co_consts if isinstance(one, (int, float, str))]
        return f"lambda_{zlib.crc32(ascii((code.co_code, code.co_names, constants)).encode()):08x}"
    return re.sub(r"\W", "_", name)[:_LONGEST_NAME]


# A pickle names the class by its module, and must outlast a change to the private ones.
CustomMetric.__module__ = "ddpeval"
