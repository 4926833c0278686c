"""from_samples and from_rows, with NumPy alone."""

import collections
import copy
import functools
import gc
import math
import pickle
import traceback
import weakref

import numpy as np
import pytest
from rank_pool import deal

import ddpeval
from ddpeval import Status, from_rows, from_samples

X = np.arange(23.0) ** 2


def squares(x):
    return x**2


def result_of(comm, metrics, *batches, **options):
    with ddpeval.begin(comm, metrics, **options) as session:
        for batch in batches:
            session.update(batch)
        return session.finish()


def rows_seen(comm, *batches):
    seen = []
    result_of(comm, [from_rows(lambda x: seen.append(x) or 0)], *batches)
    (rows,) = seen
    return rows


@pytest.mark.parametrize("seed", range(4))
def test_both_kinds_give_one_processs_figures_with_groups_masks_and_copies(ranks, seed):
    rng = np.random.default_rng(seed)
    p, t = rng.normal(size=(2, 40))
    inputs = {"prediction": p, "target": t, "id": np.arange(40), "group": np.arange(40) % 3, "mask": p > -1}
    twice = np.concatenate([np.arange(40), np.arange(5)])
    metrics = {
        "mse": from_samples(lambda prediction, target: abs(prediction - target), by="group"),
        "snr": from_samples(
            lambda a, b: np.stack([b**2, (a - b) ** 2], 1), "prediction", "target", finish=lambda s, n: s / n
        ),
        "steps": from_rows(lambda target: {"largest": np.diff(target).max(), "ends": target[[0, -1]]}, by="group"),
        "real": "mse",
    }
    result = ranks.evaluate(metrics, deal(rng, **{name: values[twice] for name, values in inputs.items()}))
    p, t, group = (inputs[name][inputs["mask"]] for name in ("prediction", "target", "group"))
    assert result["mse"] == pytest.approx(math.fsum(abs(p - t)) / len(p), rel=1e-15)
    assert result["mse.by_group"] == pytest.approx([abs(p - t)[group == g].mean() for g in range(3)], rel=1e-14)
    assert result["snr"] == pytest.approx(np.sum(t**2) / np.sum((p - t) ** 2), rel=1e-14)
    assert result["real"] == pytest.approx(np.mean((p - t) ** 2), rel=1e-14)
    assert result["steps.largest"] == np.diff(t).max() and result["steps.ends"].tolist() == [t[0], t[-1]]
    assert result["steps.largest.by_group"].tolist() == [np.diff(t[group == g]).max() for g in range(3)]


def test_a_functions_name_labels_it_and_hides_no_metric_of_the_library(alone):
    def mean(x):
        return x + 1

    result = result_of(alone, [from_samples(mean), "ours=mean(input=x)"], {"x": X})
    assert dict(result) == {"mean": (X.sum() + 23) / 23, "ours": X.mean()}
    powers = {f"p{n}": from_samples(functools.partial(lambda x, n: x**n, n=n)) for n in (0, 1)}
    assert dict(result_of(alone, powers, {"x": X})) == {"p0": 1, "p1": X.mean()}
    assert dict(result_of(alone, from_samples(squares), {"X": X[:3]})) == {"squares": 17 / 3}


def test_from_samples_gets_the_objects_that_update_got_whatever_they_are(alone):
    batch = {"x": X[:2], "boxes": [{"area": 3}, {"area": 5}], "words": ["a", "bcd"], "rows": [[1], [2, 3]]}

    def total(x, boxes, words, rows):
        assert all(a is b for a, b in zip((x, boxes, words, rows), batch.values(), strict=True))
        return [box["area"] * len(word) * len(row) for box, word, row in zip(boxes, words, rows, strict=True)]

    result = result_of(alone, [from_samples(total), "sum(input=x)"], batch, batch)
    assert dict(result) == {"total": 16.5, "sum": 2}
    lengths = from_samples(lambda x: np.diff(x.offsets))
    ragged = {"x": ddpeval.Ragged([[1], [1, 1]])}, {"x": np.ones(6), "x.offsets": [0, 6]}
    assert result_of(alone, {"n": lengths}, *ragged)["n"] == 3


@pytest.mark.parametrize("other", ["gather(input=x)", "sum(input=y, mask=x)", from_rows(len, "x")], ids=repr)
def test_no_other_metric_reads_an_input_that_is_no_array(alone, other):
    with ddpeval.begin(alone, [from_samples(lambda x, y: y), other]) as session:
        with pytest.raises(ddpeval.Error, match=r"x holds object.*another metric reads x too"):
            session.update(x=[{}, {}], y=[1, 2])
        with pytest.raises(ddpeval.Error, match="another metric reads x too"):
            session.finish()


def test_from_rows_gets_text_ragged_rows_and_rows_of_any_shape_without_padding(alone):
    assert rows_seen(alone, {"x": ["b", "é"], "id": [2, 0]}, {"x": [""], "id": [1]}).tolist() == ["é", "", "b"]
    ragged = rows_seen(alone, {"x": ddpeval.Ragged([np.ones((2, 3)), np.ones((0, 3))])})
    assert [row.shape for row in ragged] == [(2, 3), (0, 3)]
    shaped = rows_seen(alone, {"x": np.arange(4).reshape(1, 2, 2)}, {"x": np.arange(3).reshape(1, 1, 3)})
    assert [row.tolist() for row in shaped] == [[[0, 1], [2, 3]], [[0, 1, 2]]]
    assert rows_seen(alone, {"x": [[1, 2], [3, 4]], "mask": [[True, False], [True, True]]}).tolist() == [1, 3, 4]


def test_halves_are_summed_without_overflow(alone):
    metrics = {"rows": from_rows(lambda x: x.sum()), "samples": from_samples(lambda x: x)}
    assert dict(result_of(alone, metrics, {"x": np.full(8, 2**15, np.float16)})) == {"rows": 2**18, "samples": 2**15}


def test_dictionaries_tuples_and_lists_of_arrays_give_parts(alone):
    pair = collections.namedtuple("pair", "low high")
    value = {"range": pair(1, np.float32(2)), 3: (True, None, [4, 5]), "curves": [np.ones(1), np.ones((2, 2))]}
    result = result_of(alone, {"m": from_rows(lambda x: value)}, {"x": X})
    assert {name: np.asarray(values).tolist() for name, values in result.items()} == {
        **{"m.range.low": 1, "m.range.high": 2, "m.3.0": 1, "m.3.2": [4, 5]},
        **{"m.curves.0": [1], "m.curves.1": [[1, 1], [1, 1]]},
    }


def failing(x):
    return x if x.max() < X[-1] else {}["the last sample"]


@pytest.mark.parametrize(
    ("metric", "at_fault"),
    [(from_samples(failing), 2), (from_rows(failing), 0), (from_samples(squares, finish=lambda m: failing(m)), 0)],
    ids=repr,
)
@pytest.mark.parametrize("through_metrics", [False, True])
def test_an_exception_reaches_all_ranks_and_keeps_its_traceback_where_it_arose(
    ranks, metric, at_fault, through_metrics
):
    def through_an_object(comm, batch):
        metrics = ddpeval.Metrics({"mine": metric}, comm=comm)
        try:
            metrics.update(batch)
        except ddpeval.Error:
            with pytest.raises(ddpeval.Error):
                metrics.compute()
            raise
        metrics.compute()

    def work(comm):
        batch = {"x": X[comm.shard(len(X))]}
        with pytest.raises(ddpeval.Error) as caught:
            through_an_object(comm, batch) if through_metrics else result_of(comm, {"mine": metric}, batch)
        comm.barrier()
        return str(caught.value), "in failing" in "".join(traceback.format_exception(caught.value))

    for rank, (message, has_traceback) in enumerate(ranks.run(3, work)):
        assert "mine: " in message and "KeyError: 'the last sample'" in message
        assert has_traceback == (rank == at_fault)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: squares, "bare function squares; pass ddpeval.from_samples"),
        (lambda: dict, "dict is a class; pass an object"),
        (lambda: from_samples("x", squares), "first argument is a str"),
        (lambda: from_samples(squares, "x, y"), "give each name by itself"),
        (lambda: from_samples(squares, "x", "y"), 'no parameter left for the input "y"'),
        (lambda: from_samples(lambda *rows: 0), "does not say what it takes"),
        (lambda: from_samples(squares, finish=2), "finish is a int"),
        (lambda: from_samples(squares, higest=2), 'no option "higest".*highest'),
        (lambda: from_samples(lambda x, margin=1: x, margin=2), r"functools.partial\(.*margin="),
        (lambda: from_rows(lambda target, pred: 0, "prediction", "target"), 'would get "prediction" as its target'),
        (lambda: from_samples(lambda x: x.mean()), 'reduction="none"'),
        (lambda: from_samples(lambda x: (x, x)), "m: its function gave a tuple"),
        (lambda: from_samples(lambda x: None), "m: its function gave None"),
        (lambda: from_rows(lambda x: None), "m: its function gave no value"),
        (lambda: from_rows(lambda x: {"a": "text"}), "m: the part 'a' that its function gave is a string"),
        (lambda: from_rows(lambda x: {"a\n": 1}), "m: its function gave a part named"),
    ],
)
def test_a_mistake_is_named(alone, make, message):
    with pytest.raises(ddpeval.Error, match=message):
        result_of(alone, {"m": make()}, {"x": X})


@pytest.mark.parametrize(
    ("ours", "theirs"), [(squares, np.sqrt), (lambda x: x + 1, lambda x: x + 2)], ids=["names", "lambdas"]
)
def test_a_saved_state_serves_its_own_function_alone(alone, ours, theirs):
    with ddpeval.begin(alone, {"m": from_samples(ours, "x")}) as session:
        session.update(x=X)
        state = session.save()
    with ddpeval.begin(alone, {"m": from_samples(theirs, "x")}) as session:
        with pytest.raises(ddpeval.Error, match="python:") as refused:
            session.load(state)
        assert refused.value.status is Status.BAD_INPUT
    with ddpeval.begin(alone, {"m": from_samples(ours, "x")}) as session:
        session.load(state)
        assert session.finish()["m"] == ours(X).mean()


def test_metrics_with_functions_are_copied_and_pickled_with_their_updates(ranks):
    def work(comm):
        metrics = ddpeval.Metrics({"s": from_samples(squares), "m": from_rows(np.median, "x")})
        if comm.rank:
            metrics.update(x=X[comm.rank - 1 :: 2])
        twin = pickle.loads(pickle.dumps(copy.deepcopy(metrics)))
        twin._comm = comm
        return dict(twin.compute())

    assert ranks.run(3, work) == [{"s": (X**2).mean(), "m": 121}] * 3


def test_an_object_whose_method_is_its_own_metric_is_collected():
    class Owner:
        def __init__(self):
            self.metrics = ddpeval.Metrics([from_samples(self.value)])

        def value(self, x):
            return x

    owner = Owner()
    owner.metrics.update(x=X)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_inputs_that_broadcast_to_a_square_are_not_taken_for_columns(alone):
    batch = {"prediction": np.array([[1.0], [3.0]]), "target": np.array([0.0, 8.0])}
    with pytest.raises(ddpeval.Error, match="holds each sample against all others"):
        result_of(alone, from_samples(lambda prediction, target: prediction - target), batch)
    columns = from_samples(lambda prediction, target: np.stack([prediction[:, 0], target], 1))
    assert result_of(alone, {"both": columns}, batch)["both"].tolist() == [2, 4]


def hits(prediction, target):
    return np.equal(prediction, target)


@pytest.mark.parametrize(
    "kind", [from_samples, lambda f, **options: from_rows(lambda prediction, target: 0, **options)]
)
@pytest.mark.parametrize("option", [{"ignore_index": -100}, {"shift": 1}, {"target": "other"}, {"prediction": "other"}])
def test_a_default_that_does_not_reach_a_function_gets_a_warning(alone, kind, option):
    ((name, value),) = option.items()
    batch = {"prediction": [1, 2], "target": [1, -100]}
    (warning,) = result_of(alone, {"own": kind(hits)}, batch, **option).warnings
    assert warning.startswith(f"own: {name}={value} does not reach its function")
    assert warning.endswith(f"{name}=none")
    assert not result_of(alone, {"own": kind(hits, **{name: None})}, batch, **option).warnings
    assert not result_of(alone, [from_samples(squares)], {"x": X}, **option).warnings
    with pytest.raises(ddpeval.Error, match="would not reach"):
        result_of(alone, [kind(hits, **option)], batch)


def test_a_function_that_lists_the_renamed_input_gets_no_warning(alone):
    metrics = [from_samples(hits, "prediction", "label")]
    result = result_of(alone, metrics, {"prediction": [1, 2], "label": [1, 3]}, target="label", shift=0)
    assert (result["hits"], result.warnings) == (0.5, [])


def test_the_arguments_of_a_partial_function_tell_states_and_results_apart(alone):
    def power(x, exponent, device=None):
        return x**exponent

    def begun(**arguments):
        metrics = [from_samples(functools.partial(power, **arguments), "x")]
        session = ddpeval.begin(alone, metrics, interval=0.95)
        session.update(x=X, id=np.arange(len(X)))
        return session

    with (
        begun(exponent=1, device="cuda:0") as first,
        begun(exponent=np.int64(1), device="cuda:1") as same,
        begun(exponent=np.float64(2)) as other,
    ):
        same.load(first.save())
        with pytest.raises(ddpeval.Error, match="python:power:"):
            other.load(first.save())
        with pytest.raises(ddpeval.Error, match="python:power:"):
            ddpeval.compare(first.finish(), other.finish())


def test_a_partial_function_may_write_to_a_list_that_it_was_given():
    def noted(x, seen):
        seen.append(len(x))
        return x

    metrics = ddpeval.Metrics([from_samples(functools.partial(noted, seen=[]), "x")])
    metrics.update(x=X)
    assert metrics.compute()["noted"] == pytest.approx(X.mean())
