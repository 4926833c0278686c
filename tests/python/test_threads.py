import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ddpeval

LOGITS = {"task": "multiclass", "scores": "logits"}


def many_logits():
    rng = np.random.default_rng(0)
    return {"prediction": rng.normal(size=(3000, 150)), "target": rng.integers(150, size=3000)}


def test_threads_work_for_a_session_and_leave_no_trace_in_its_result(alone, monkeypatch):
    def started_and_result(**options):
        with ddpeval.begin(alone, "cross_entropy, auroc", **LOGITS, **options) as session:
            before = set(os.listdir("/proc/self/task"))
            session.update(many_logits())
            return len(set(os.listdir("/proc/self/task")) - before), session.finish().json()

    monkeypatch.setenv("DDPEVAL_THREADS", "2")
    started, results = zip(*(started_and_result(threads=threads) for threads in (1, None, 3)), strict=True)
    assert started == (0, 1, 2) and len(set(results)) == 1


@pytest.mark.parametrize("threads", [0, 1.5, 1025])
def test_a_bad_number_of_threads_is_refused(alone, threads):
    with pytest.raises(ddpeval.Error, match=f"threads is {threads}, but"):
        ddpeval.begin(alone, "sum(input=x)", threads=threads)


def test_metrics_take_threads():
    found = []
    for threads in (1, 2):
        metrics = ddpeval.Metrics("auroc", threads=threads, **LOGITS)
        metrics.update(many_logits())
        found.append(metrics.peek(local=True)["auroc"])
    assert found[0] == found[1]


def test_sessions_of_one_communicator_are_updated_at_once_and_keep_their_own_failures(alone):
    all_inside = threading.Barrier(3, timeout=120)

    def meet(x):
        all_inside.wait()
        if x[0] == 2:
            raise KeyError("two")
        return x

    sessions = [ddpeval.begin(alone, {"own": ddpeval.from_samples(meet, "x")}) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        updates = [pool.submit(session.update, x=np.array([x + 1.0])) for x, session in enumerate(sessions)]
    first, second, third = (update.exception() for update in updates)
    assert first is None and third is None and isinstance(second.__cause__, KeyError)
    assert sessions[0].finish()["own"] == 1 and sessions[2].finish()["own"] == 3
    with pytest.raises(ddpeval.Error, match="two"):
        sessions[1].finish()


@pytest.mark.parametrize("call", ["same session", "barrier", "finish", "close", "from the function"])
def test_any_other_call_is_refused_during_an_update(alone, call):
    other = ddpeval.begin(alone, "sum(input=x)")
    calls = {"same session": lambda: session.update(x=[1.0]), "barrier": alone.barrier, "close": alone.close}
    calls |= {"finish": other.finish, "from the function": lambda: other.update(x=[1.0])}
    refusals = []

    def refused():
        refusals.append(pytest.raises(ddpeval.Error, calls[call]).value)

    def intrude(x):
        with ThreadPoolExecutor(1) as pool:
            refused() if call == "from the function" else pool.submit(refused).result()
        return x

    session = ddpeval.begin(alone, {"own": ddpeval.from_samples(intrude, "x")})
    session.update(x=np.ones(1))
    assert len(refusals) == 1 and "another call is in progress" in str(refusals[0])


def test_threads_store_many_detections_that_waited_and_drop_their_copies(alone):
    rng = np.random.default_rng(0)
    target, label = rng.uniform(10, 200, (500, 2, 4)), rng.integers(7, size=(500, 2))
    images = {
        "prediction": target.repeat(50, axis=1) * rng.uniform(0.8, 1.2, (500, 100, 4)),
        "prediction_score": rng.integers(20, size=(500, 100)) / 20,
        "prediction_label": label.repeat(50, axis=1),
        "target": target,
        "target_label": label,
    }

    def result_on(threads):
        with ddpeval.begin(alone, "map(box_format=xywh)", threads=threads) as session:
            # 2 MB wait for each batch, which is more in all than finish folds at a time. The last has copies too.
            for first in range(0, 9500, 500):
                session.update(**images, id=first + np.arange(500) - (first == 9000) * (np.arange(500) % 3 == 0) * 500)
            return session.finish()

    one, two = result_on(1), result_on(2)
    assert one.json() == two.json()
    assert (two.coverage.duplicates, two["map.support"].sum()) == (167, 2 * (9500 - 167))
