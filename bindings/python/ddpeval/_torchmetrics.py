"""An object of TorchMetrics as a function of all rows."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._parameters import Parameters


def is_torchmetrics(value: object) -> bool:
    package = sys.modules.get("torchmetrics")
    return package is not None and isinstance(value, (package.Metric, package.MetricCollection))


def parameters_of(metric: Any, name: str) -> Parameters:
    """Those of `update`. A collection or a wrapper passes its arguments on, so those of the first metric inside."""
    found = [Parameters(inner.update, name) for inner in _metrics_in(metric)]
    return next((one for one in found if one.meant_inputs()), Parameters(metric.update, name))


def computed(metric: Any, /, *rows: Any, **named: Any) -> Any:
    """What `metric` gives for these rows alone. It stays as it is, so it may be in use for training too."""
    fresh = _fresh_copy(metric)
    fresh.update(*map(_as_tensors, rows), **{name: _as_tensors(value) for name, value in named.items()})
    return fresh.compute()


def would_count(metric: Any, label: int) -> bool:
    """Whether `metric` is an object of TorchMetrics that could be told to ignore `label`, and was not."""
    return is_torchmetrics(metric) and any(getattr(one, "ignore_index", label) != label for one in _metrics_in(metric))


def knows_ignore_index(metric: Any) -> bool:
    return is_torchmetrics(metric) and all(hasattr(one, "ignore_index") for one in _metrics_in(metric))


def _metrics_in(metric: Any) -> Iterator[Any]:
    return (inner for inner in metric.modules() if isinstance(inner, sys.modules["torchmetrics"].Metric))


def _fresh_copy(metric: Any) -> Any:
    # Neither a process group nor a value with a gradient function can be copied, and the rows of a state need not be.
    replaced: dict[int, Any] = {}
    for inner in _metrics_in(metric):
        replaced |= {id(inner.process_group): None, id(inner._forward_cache): None}
        replaced |= {id(state): [] for state in inner.metric_state.values() if isinstance(state, list)}
    fresh = copy.deepcopy(metric, replaced).cpu()
    for inner in _metrics_in(fresh):
        inner.distributed_available_fn = lambda: False
        inner.reset()
    return fresh


def _as_tensors(rows: Any) -> Any:
    if isinstance(rows, list):
        return [_as_tensors(row) for row in rows]
    return rows.tolist() if rows.dtype == np.dtype(object) else sys.modules["torch"].from_numpy(rows)
