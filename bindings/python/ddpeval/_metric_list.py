"""The argument `metrics`, as the library's metric text and the functions that it names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ._custom import CustomMetric, as_custom
from ._errors import Error
from ._options import defaults_text, plain_words, without_nul
from ._torchmetrics import is_torchmetrics

# The elements are text, a CustomMetric, or a metric of TorchMetrics or scikit-learn.
MetricsArgument: TypeAlias = str | CustomMetric | Iterable[Any] | Mapping[str, Any]


class NamedMetric(NamedTuple):
    label: str
    # In the metric text. No metric of the library has such a name.
    name: str
    metric: CustomMetric


class MetricList(NamedTuple):
    text: str
    custom: tuple[NamedMetric, ...] = ()


def metric_list(metrics: MetricsArgument | MetricList, *, warns_of_ignored: bool = True) -> MetricList:
    """Without `warns_of_ignored`, no function is warned that the default `ignore_index` does not reach it."""
    if isinstance(metrics, MetricList):
        return metrics
    if isinstance(metrics, str):
        return MetricList(without_nul(metrics))
    texts, named, uses = [], [], Counter[str]()
    for label, given in _labelled(metrics):
        if (metric := as_custom(given)) is not None:
            name = f"python:{metric._name}{metric._settings}"
            uses[plain_words(name)] += 1
            name += f":{count}" if (count := uses[plain_words(name)]) > 1 else ""
            label = metric._name if label is None else label
            named.append(NamedMetric(str(label).strip(), name, metric))
            warns = warns_of_ignored and not metric._checks_ignored
            options = metric._options if warns else {"ignore_index": None, **metric._options}
            given = f"{name}({defaults_text(options)})"
        elif label is None and not isinstance(given, str):
            raise Error(f"the metrics hold a {type(given).__name__}, but text, from_samples or from_rows is expected")
        texts.append(given if label is None else f"{label}={given}")
    return MetricList(without_nul(", ".join(texts)), tuple(named))


def without_functions(text: str) -> str:
    """A `MetricList`'s text with only the library's own metrics."""
    return re.sub(r"python:[\w:]+\([^)]*\)", "", text)


def _labelled(metrics: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(metrics, Mapping) or (is_torchmetrics(metrics) and hasattr(metrics, "items")):
        return [*metrics.items()]
    is_one = callable(metrics) or not isinstance(metrics, Iterable)
    return [(None, metric) for metric in ([metrics] if is_one else metrics)]
