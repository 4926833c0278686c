"""Square lists that have an element for each reference or axis, as a DataLoader makes them."""

import numpy as np
import pytest
import torch
from logs import logged
from sacrebleu.metrics import BLEU
from torch.utils.data import default_collate

import ddpeval

PREDICTIONS = ["the cat sat on the mat", "it rains all day long", "we walk home at night"]
REFERENCES = [
    ["a cat sat on the mat", "the cat is on a mat"],
    ["it rains all day", "rain falls all day long"],
    ["we walk home by night", "at night we go home"],
]
STREAMS = [list(stream) for stream in zip(*REFERENCES[:2], strict=True)]


def evaluate(metric, *batches):
    metrics = ddpeval.Metrics(f"value={metric}")
    with logged() as lines:
        for batch in batches:
            metrics.update(batch)
    return metrics.compute()["value"], lines


@pytest.mark.parametrize("turned", [STREAMS, default_collate(REFERENCES[:2]), np.array(STREAMS)])
@pytest.mark.parametrize("metric", ["bleu(tokens=13a)", "chrf"])
def test_a_list_for_each_reference_gets_one_warning(metric, turned):
    batch = {"prediction": PREDICTIONS[:2], "target": turned}
    _, (line,) = evaluate(metric, batch, batch)
    assert "pass list(zip(*lists))" in line


def test_the_cure_gives_sacrebleus_figure_and_no_warning():
    batch = {"prediction": PREDICTIONS[:2], "target": list(zip(*STREAMS, strict=True))}
    value, lines = evaluate("bleu(tokens=13a)", batch)
    assert value == pytest.approx(BLEU().corpus_score(PREDICTIONS[:2], STREAMS).score / 100)
    assert not lines


def test_a_batch_that_is_not_square_settles_the_form():
    unlike = {"prediction": ["yes", "blue"], "target": [["yes", None], ["blue", "azure"]]}
    assert len(evaluate("chrf", unlike)[1]) == 1
    assert not evaluate("chrf", {"prediction": PREDICTIONS, "target": REFERENCES}, unlike)[1]


def test_a_spacing_that_a_loader_collated_gets_a_warning():
    target = np.zeros((2, 8, 8), bool)
    target[:, 2:5, 2:5] = True
    batch = {"prediction": np.roll(target, 1, axis=1), "target": target}
    metric, spacing = "hausdorff(task=binary)", default_collate([(1.0, 2.0), (3.0, 0.5)])
    _, (line,) = evaluate(metric, batch | {"spacing": spacing})
    assert "torch.stack(spacing, 1)" in line
    assert evaluate(metric, batch | {"spacing": torch.stack(spacing, 1)}) == (2, [])
    assert evaluate(metric, batch | {"spacing": default_collate([(3.0, 3.0)] * 2)}) == (3, [])


@pytest.mark.parametrize("metric", ["bleu(tokens=text)", "chrf"])
def test_the_words_of_one_reference_get_one_warning(metric):
    batch = {"prediction": PREDICTIONS, "target": [references[0].split() for references in REFERENCES]}
    _, (line,) = evaluate(metric, batch, batch)
    assert 'pass " ".join(words)' in line


def test_short_answers_with_several_references_get_no_warning():
    batch = {"prediction": ["Paris", "in 1969"], "target": [["Paris", "paris", "PARIS"], ["1969", "'69", "MCMLXIX"]]}
    assert not evaluate("chrf", batch)[1]
    sentence = {"prediction": ["The capital is Paris"], "target": [["Paris", "paris", "PARIS"]]}
    assert not evaluate("chrf", sentence)[1]


def test_words_are_noticed_after_a_short_sentence():
    first = {"prediction": ["Thank you"], "target": [["Thank", "you"]]}
    _, (line,) = evaluate("chrf", first, {"prediction": PREDICTIONS[:1], "target": [REFERENCES[0][0].split()]})
    assert 'pass " ".join(words)' in line
