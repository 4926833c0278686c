"""ddpeval.Metrics: update, compute, peek and reset."""

import ast
import copy
import pickle
import sys
from pathlib import Path

import launch
import numpy as np
import pytest
from logs import logged

import ddpeval

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "python" / "update_compute.py"
X = np.arange(23) ** 2


def dealt(comm, block):
    """This rank's indices into X, padded with the first ones as Accelerate does."""
    rounds = -(-len(X) // (block * comm.size))
    return (np.arange(rounds * block * comm.size) % len(X)).reshape(rounds, comm.size, block)[:, comm.rank].ravel()


def test_the_example_prints_one_processs_accuracy_for_each_epoch():
    printed = launch.run(launch.local(3, sys.executable, EXAMPLE)).stdout
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1000)
    predicted = [(random.normal(size=(1000, 3)) + epoch * np.eye(3)[labels]).argmax(1) for epoch in range(3)]
    accuracies = [ast.literal_eval(line)["val_accuracy"] for line in printed.splitlines()]
    assert accuracies == [np.mean(guess == labels) for guess in predicted]


def test_using_it_imports_no_framework():
    program = (
        "import sys, ddpeval; m = ddpeval.Metrics('sum(input=x)'); m.update(x=[1]); m.compute(); print(*sys.modules)"
    )
    loaded = launch.run([sys.executable, "-c", program]).stdout.split()
    assert not {"torch", "lightning", "transformers", "accelerate"} & set(loaded)


def test_compute_may_be_repeated_and_updates_go_on_until_reset(ranks):
    def work(comm):
        metrics, sums = ddpeval.Metrics("sum(input=x)", comm=comm), []
        for _ in range(2):
            metrics.update(x=[1])
            sums += [metrics.compute()["sum"], metrics.compute()["sum"]]
        metrics.reset()
        if comm.rank == 1:
            metrics.update(x=[7])
        return [*sums, metrics.compute()["sum"]]

    assert ranks.run(2, work) == [[2, 2, 4, 4, 7]] * 2


def test_several_accumulate_at_once_and_leave_the_communicator_free(ranks):
    def work(comm):
        first, second = (ddpeval.Metrics("mae", comm=comm) for _ in range(2))
        if comm.rank == 0:
            first.update([1.0, 2.0], [0.0, 0.0])
        second.update([10.0 * comm.rank], target=[0.0])
        comm.barrier()
        with ddpeval.begin(comm, "sum(input=x)") as session:
            session.update(x=[1])
            between = second.compute()["mae"], session.finish()["sum"]
        return *between, first.compute()["mae"]

    assert ranks.run(3, work) == [(10, 3, 1.5)] * 3


@pytest.mark.parametrize("block", [1, 4, 16])
def test_padding_is_dropped_and_rows_come_in_the_data_sets_order(ranks, block):
    def work(comm):
        text = "sum(input=x), rows=gather(input=x), names=gather(input=name), ragged=sum(input=r), arrow=sum(input=a)"
        metrics = ddpeval.Metrics(text, comm=comm, dataset_size=len(X), shard_block=block)
        for batch in np.array_split(dealt(comm, block), 3):
            arrow = {"a": np.repeat(batch, 2), "a.offsets": 2 * np.arange(len(batch) + 1)}
            ragged = ddpeval.Ragged([np.ones(index) for index in batch])
            metrics.update(x=X[batch], name=[f"n{index}" for index in batch], r=ragged, **arrow)
            metrics = copy.deepcopy(metrics)
        result = metrics.compute()
        return result["sum"], list(result["rows"]), result.strings("names"), result["ragged"], result["arrow"]

    assert ranks.run(3, work) == [(X.sum(), list(X), [f"n{i}" for i in range(23)], 253, 506)] * 3


def test_peek_allows_part_of_a_pass_and_compute_does_not(ranks):
    def work(comm):
        metrics = ddpeval.Metrics("sum(input=x)", comm=comm, dataset_size=5)
        metrics.update(x=[comm.rank + 1])
        with pytest.raises(ddpeval.Error, match=r"counted 2 of 5 samples: a loader with drop_last, .* \(peek"):
            metrics.compute()
        with logged() as lines:
            sums = metrics.peek()["sum"], metrics.peek(local=True)["sum"]
        metrics.update(x=[10] * (comm.rank + 1))
        return *sums, metrics.compute()["sum"], lines

    assert ranks.run(2, work) == [(3, 1, 33, []), (3, 2, 33, [])]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda metrics: pickle.loads(pickle.dumps(metrics))])
@pytest.mark.parametrize("options", [{}, {"dataset_size": 3, "shard_block": 1}, {"dataset_size": 3, "first_index": 0}])
def test_a_copy_has_the_state_and_goes_its_own_way(duplicate, options):
    metrics = duplicate(ddpeval.Metrics("sum(input=x)", **options))
    metrics.update(x=[1, 2])
    twin = duplicate(duplicate(metrics))
    metrics.update(x=[10])
    twin.update(x=[100])
    assert (metrics.compute()["sum"], twin.compute()["sum"]) == (13, 103)


def test_a_pickle_from_version_1_1_goes_on():
    # Of a sum and a from_rows(len) of three samples, after x=[1, 2]. It must never be made anew.
    metrics = pickle.loads(Path(__file__).with_name("metrics-1.1.pickle").read_bytes())
    metrics.update(x=[10])
    assert dict(metrics.compute()) == {"sum": 13, "size": 3}


@pytest.mark.parametrize("bad", [{"prediction": [0], "target": [9]}, {"prediction": 0, "target": object()}])
def test_a_failed_update_fails_every_ranks_compute_until_reset(ranks, bad):
    def work(comm):
        metrics = ddpeval.Metrics("accuracy", comm=comm, task="multiclass", num_classes=2)
        metrics.update([0], [0])
        if comm.rank == 1:
            for inputs in (bad, {"prediction": [0], "target": [0]}):
                with pytest.raises(ddpeval.Error, match=r"^target"):
                    metrics.update(inputs)
        for one in (metrics, metrics, copy.deepcopy(metrics)):
            with pytest.raises(ddpeval.Error, match=r"^rank 1: target") as failure:
                one.compute()
        metrics.reset()
        metrics.update([comm.rank], [0])
        return failure.value.rank, metrics.compute()["accuracy"]

    assert ranks.run(2, work) == [(1, 0.5)] * 2


def test_dummy_batches_may_follow_a_ranks_share(ranks):
    def work(comm):
        metrics = ddpeval.Metrics("sum(input=x)", comm=comm, dataset_size=3, shard_block=1)
        metrics.update(x=[1, 10, 100], mask=[True, True, False])
        metrics.update(x=[100], mask=[False])
        return metrics.compute()["sum"]

    assert ranks.run(2, work) == [12, 12]


@pytest.mark.parametrize("options", [{}, {"shard_block": 1}, {"first_index": 0}])
def test_a_second_pass_without_reset_is_an_error(options):
    metrics = ddpeval.Metrics("sum(input=x)", dataset_size=2, **options)
    metrics.update(x=[1, 2])
    metrics.compute()
    with pytest.raises(ddpeval.Error, match=r"call reset\(\) between two passes"):
        metrics.update(x=[3, 4])
        metrics.compute()


def test_a_second_pass_with_the_same_ids_is_warned_of():
    metrics = ddpeval.Metrics("accuracy", task="multiclass")
    with logged() as lines:
        metrics.update([0, 0], [0, 1], id=["a", "b"])
        metrics.compute(), metrics.compute()
        assert lines == []
        metrics.update([0, 1], [0, 1], id=["a", "b"])
        metrics.compute()
    assert len(lines) == 1 and "call reset()" in lines[0]


def test_padding_that_was_dropped_for_another_rank_is_an_error(ranks):
    def work(comm):
        metrics = ddpeval.Metrics("sum(input=x)", dataset_size=3, shard_block=1)
        metrics.update(x=[1, 2])
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ddpeval.Error, match=r"rank 0 of 1.*give Metrics a"):
            patch.setattr("ddpeval._communicator._default", (None, comm))  # As a launcher's ranks would be found.
            metrics.compute()

    ranks.run(2, work)


def test_arguments_that_cannot_work_are_refused(alone):
    with pytest.raises(ddpeval.Error, match="can't guard a model"):
        ddpeval.Metrics("mae", model=ddpeval.Model())
    with pytest.raises(ddpeval.Error, match="pass the communicator as comm="):
        ddpeval.Metrics(alone)
    with pytest.raises(TypeError, match="leave comm out"):
        pickle.dumps(ddpeval.Metrics("mae", comm=alone))
    with pytest.raises(ddpeval.Error, match="shard_block needs dataset_size"):
        ddpeval.Metrics("mae", shard_block=1).update([1], [1])
    metrics = ddpeval.Metrics("mae", dataset_size=2, shard_block=1)
    metrics.update([1], [1], id=[1])
    with pytest.raises(ddpeval.Error, match="in every batch, or in none"):
        metrics.update([1], [1])
