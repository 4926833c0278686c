"""Functions of PyTorch, scikit-learn and TorchMetrics as metrics, against the same in one process."""

import contextlib
import copy
import functools
import io
from pathlib import Path
from unittest import mock

import numpy as np
import own_metrics
import pytest
import torch
import torchmetrics
from process_groups import gloo
from scipy import stats
from sklearn import metrics as sk
from test_custom_metrics import result_of
from torchmetrics import classification

import ddpeval
from ddpeval import from_rows, from_samples

SCORES = torch.rand(23, generator=torch.Generator().manual_seed(0))
LABELS = (torch.arange(23) % 3 == 0).long()
GUESSES = (SCORES > 0.3).long()


def shared(comm, metrics, **inputs):
    mine = {name: values[comm.rank :: comm.size] for name, values in {**inputs, "id": np.arange(23)}.items()}
    return result_of(comm, metrics, mine)


def test_the_example_prints_one_processs_figures_as_the_docs_show_them(ranks):
    def work(comm):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            own_metrics.main(comm)
        return printed.getvalue()

    printed = ranks.run(3, work)[0]
    x, y = own_metrics.data.tensors
    p = x.clamp(-2, 2)
    losses = torch.nn.functional.huber_loss(p, y, reduction="none")
    expected = {"huber": losses.mean(), "bias": (p - y).mean(), "d2": sk.d2_absolute_error_score(y, p)}
    expected |= {"kendall": stats.kendalltau(p, y).statistic, **{str(i): losses[i] for i in losses.topk(3)[1].tolist()}}
    for text in (printed, (Path(__file__).parents[2] / "docs/guides/custom-metrics.md").read_text()):
        lines = [line.split() for line in text.splitlines()]
        assert [[name, f"{value:.4f}"] in lines for name, value in expected.items()] == [True] * 7


def test_scikit_learn_gets_the_target_first_and_the_weights_by_name(ranks):
    weights = np.arange(23.0)
    metrics = {
        "bare": sk.precision_score,
        "partial": functools.partial(sk.fbeta_score, beta=2),
        "listed": from_rows(sk.recall_score, "target", "prediction"),
        "loss": sk.log_loss,
        "parts": functools.partial(sk.precision_recall_fscore_support, average="binary"),
    }
    weighed = {"weighed": from_rows(sk.precision_score, "target", "prediction", "weight")}
    result = ranks.run(3, lambda comm: shared(comm, metrics, prediction=GUESSES, target=LABELS))[1]
    assert result["bare"] == result["parts.0"] == sk.precision_score(LABELS, GUESSES) != result["listed"]
    assert result["loss"] == sk.log_loss(LABELS, GUESSES)
    assert result["listed"] == sk.recall_score(LABELS, GUESSES)
    assert result["partial"] == sk.fbeta_score(LABELS, GUESSES, beta=2)
    result = ranks.run(2, lambda comm: shared(comm, weighed, prediction=GUESSES, target=LABELS, weight=weights))[1]
    assert result["weighed"] == sk.precision_score(LABELS, GUESSES, sample_weight=weights)


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (sk.precision_score, ("prediction", "target")),
        (sk.roc_auc_score, ("score", "target")),
        (functools.partial(sk.r2_score, force_finite=False), ("prediction", "depth")),
        (sk.r2_score, ("depth", "true_depth")),
        (classification.BinaryPrecision(), ("target", "prediction")),
        (torchmetrics.MetricCollection([classification.BinaryPrecision()]), ("target", "prediction")),
        (torch.nn.BCELoss(), ("target", "prediction")),
    ],
)
def test_a_swapped_order_is_refused(function, inputs):
    with pytest.raises(ddpeval.Error, match="list the inputs in the order of its parameters"):
        from_rows(function, *inputs)


def test_an_option_that_such_a_function_would_not_honour_is_refused(alone):
    batch = {"prediction": [0, 1, 1], "target": [0, 1, -100]}
    with pytest.raises(ddpeval.Error, match=r"would count -100 as a label; give update mask="):
        result_of(alone, [sk.accuracy_score], batch, ignore_index=-100)
    masked = {**batch, "mask": [True, True, False]}
    assert result_of(alone, [sk.accuracy_score], masked, ignore_index=-100)["accuracy_score"] == 1
    padded = {"prediction": [0, 1, 1], "target": [0, 1, 2]}
    with pytest.raises(ddpeval.Error, match="would count 0 as a label; give it ignore_index=0 too"):
        result_of(alone, [classification.MulticlassAccuracy(3)], padded, ignore_index=0)
    told = classification.MulticlassAccuracy(3, average="micro", ignore_index=0)
    assert result_of(alone, {"told": told}, padded, ignore_index=0)["told"] == 0.5
    with pytest.raises(ddpeval.Error, match="shift does not apply to Perplexity"):
        ddpeval.begin(alone, [torchmetrics.text.Perplexity()], shift=1)


def test_torchmetrics_runs_no_collective_and_its_objects_stay_as_they_are(ranks):
    def make(**options):
        ratios = [classification.BinaryPrecision(**options), classification.BinaryRecall(**options)]
        return {
            "hinge": classification.BinaryHingeLoss(**options),
            "both": torchmetrics.MetricCollection(ratios),
            "sum": classification.BinaryAUROC(**options) + classification.BinaryAccuracy(**options),
            "wrapped": torchmetrics.MinMaxMetric(classification.BinaryF1Score(**options)),
            "rank": torchmetrics.regression.SpearmanCorrCoef(**options),
        }

    def work(comm):
        with gloo(comm):
            metrics = make(process_group=torch.distributed.group.WORLD)
            rank = metrics["rank"]
            metrics["rank"] = from_rows(rank, "prediction", "x")
            # As in training, where a forward leaves values with gradients behind.
            rank(SCORES[:5].clone().requires_grad_() * 2, SCORES[5:10])
            metrics["hinge"](SCORES[:5].clone().requires_grad_(), LABELS[:5])
            metrics["both"].update(torch.ones(2), torch.ones(2).long())
            with mock.patch.object(torchmetrics.Metric, "_sync_dist", side_effect=AssertionError):
                result = shared(comm, metrics, prediction=SCORES, target=LABELS, x=SCORES.flip(0))
            assert len(rank.preds) == 1 and metrics["hinge"].total == 5 and metrics["hinge"].distributed_available_fn()
        return dict(result)

    expected = make()
    f1 = expected["wrapped"](SCORES, LABELS)["raw"]
    expected = {
        **{name: expected[name](SCORES, LABELS) for name in ("hinge", "sum")},
        **{f"both.{name}": value for name, value in expected["both"](SCORES, LABELS).items()},
        **{f"wrapped.{part}": f1 for part in ("raw", "max", "min")},
        "rank": expected["rank"](SCORES, SCORES.flip(0)),
    }
    assert ranks.run(2, work) == [{name: value.item() for name, value in expected.items()}] * 2


def test_a_collection_may_be_all_the_metrics_and_text_goes_as_strings(alone):
    collection = torchmetrics.MetricCollection({"wer": torchmetrics.text.MatchErrorRate()}, prefix="my_")
    result = result_of(alone, collection, {"prediction": ["a b c", "d"], "target": ["a b", "d"]})
    assert dict(result) == {"my_wer": 1 / 4}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_serves_every_kind(alone, dtype):
    prediction, target = SCORES.to(dtype).requires_grad_(), LABELS.to(dtype)
    metrics = [
        from_samples(torch.nn.L1Loss(reduction="none")),
        sk.mean_absolute_error,
        torchmetrics.MeanAbsoluteError(),
    ]
    result = result_of(alone, metrics, {"prediction": prediction, "target": target})
    assert result["L1Loss"] == (prediction - target).abs().double().mean().item()
    exact = pytest.approx((prediction.double() - target.double()).abs().mean().item(), rel=1e-6)
    assert result["mean_absolute_error"] == exact and result["MeanAbsoluteError"] == exact


def test_a_function_of_rows_draws_none_of_trainings_random_numbers(alone):
    before = torch.get_rng_state(), copy.deepcopy(np.random.get_state()[1:3])
    result_of(alone, [from_rows(lambda x: torch.rand(()) + np.random.rand())], {"x": SCORES})
    np.testing.assert_equal((torch.get_rng_state().numpy(), np.random.get_state()[1:3]), (before[0].numpy(), before[1]))


def test_the_progress_bar_calls_no_function_of_rows(alone):
    sizes, terminal = [], type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    metrics = [from_rows(lambda prediction: sizes.append(len(prediction)) or 0)]
    with contextlib.redirect_stderr(terminal):
        ddpeval.evaluate(torch.nn.Identity(), SCORES.split(5), metrics, comm=alone)
    assert sizes == [23] and "evaluating" in terminal.getvalue()


@pytest.mark.parametrize(
    ("metric", "target"),
    [(torchmetrics.MeanAbsoluteError(), "target"), (from_rows(sk.accuracy_score, "label", "prediction"), "label")],
)
def test_an_ignored_label_that_cannot_be_refused_gets_a_warning(alone, metric, target):
    batch = {"prediction": np.array([1, 0, 1]), target: np.array([1, 0, -100])}
    (warning,) = result_of(alone, {"own": metric}, batch, target=target, ignore_index=-100).warnings
    assert warning.startswith("own: ignore_index=-100 does not reach")
