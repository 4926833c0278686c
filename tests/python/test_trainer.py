"""ddpeval.transformers.Trainer, against one process's model on all the data and against a run that never evaluates."""

import contextlib
import dataclasses
import math
import weakref

import pytest
import sacrebleu
import tokenizers
import torch
import transformers
import transformers.trainer_seq2seq
import with_trainer
from accelerate.state import AcceleratorState, GradientState
from logs import logged
from process_groups import torchrun_variables
from safetensors.torch import load_file
from sklearn import metrics
from test_language_models import COUNT, WORDS, gpt2, llama, t5, texts
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset
from trainer import digits
from transformers import BertForSequenceClassification, BertForTokenClassification

import ddpeval
from ddpeval.transformers import Trainer

CLASSES = torch.tensor([0, 2, 1, 1, 0, 2, 2])


@contextlib.contextmanager
def launched(comm):
    """As under torchrun. Accelerate keeps its ranks in global state."""
    with torchrun_variables(comm) if comm.size > 1 else contextlib.nullcontext():
        try:
            yield
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
            GradientState._reset_state()
            comm.barrier()
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()
            comm.barrier()


def rows_of(batch):
    return [{key: column[index] for key, column in batch.items()} for index in range(len(batch["input_ids"]))]


def bert(head=BertForSequenceClassification, labels=3):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    return head(transformers.BertConfig(vocab_size=WORDS, num_labels=labels, initializer_range=1.0, **sizes)).eval()


def classified(labels=CLASSES):
    return {**texts(), "labels": labels}


@pytest.fixture
def evaluated(ranks, tmp_path):
    """What `call` gives for a Trainer on some ranks, where all must get the same and warn of nothing."""

    def run(
        size, model, data, chosen, *, kind=Trainer, call=lambda trainer: trainer.evaluate(), named=None, **settings
    ):
        def work(comm):
            with launched(comm), logged() as lines:
                arguments = {"per_device_eval_batch_size": 2, "use_cpu": True, "disable_tqdm": True, **settings}
                arguments = transformers.Seq2SeqTrainingArguments(tmp_path, **arguments)
                logs = call(kind(model, arguments, eval_dataset=data, metrics=chosen, **(named or {})))
            assert lines == []
            return {name: value for name, value in logs.items() if not name.endswith(("time", "per_second"))}

        first, *others = ranks.run(size, work)
        assert all(other == first for other in others)
        return first

    return run


def close(value):
    return pytest.approx(float(value), rel=1e-5)


def test_the_example_logs_scikit_learns_figures_loads_the_best_and_trains_as_if_it_never_evaluated(ranks, tmp_path):
    def example(comm):
        with launched(comm), logged() as lines:
            trainer = with_trainer.main(tmp_path / "with")
        return [row for row in trainer.state.log_history if "eval_f1" in row], trainer.model.state_dict(), lines

    def never_evaluating(comm):
        with launched(comm):
            off = {"eval_strategy": "no", "load_best_model_at_end": False, "metric_for_best_model": None}
            arguments = dataclasses.replace(with_trainer.arguments(tmp_path / "without"), **off)
            data = with_trainer.as_tokens(digits()[0])
            transformers.Trainer(with_trainer.tiny_bert(), arguments, train_dataset=data).train()

    history, loaded, lines = ranks.run(2, example)[0]
    ranks.run(2, never_evaluating)
    data = transformers.default_data_collator(with_trainer.as_tokens(digits()[1]))
    assert len(history) == 3 and len(data["labels"]) % 2 == 1 and lines == []
    scored = []
    for row in history:
        checkpoint = f"checkpoint-{row['step']}"
        ours, weights = (load_file(tmp_path / run / checkpoint / "model.safetensors") for run in ("with", "without"))
        assert all(torch.equal(ours[name], weights[name]) for name in weights)
        model = BertForSequenceClassification.from_pretrained(tmp_path / "without" / checkpoint)
        output = model(**data)
        f1 = metrics.f1_score(data["labels"], output.logits.argmax(1), average="macro")
        assert row["eval_f1"] == pytest.approx(f1, abs=1e-14) and row["eval_loss"] == close(output.loss.item())
        assert row["eval_accuracy"] == metrics.accuracy_score(data["labels"], output.logits.argmax(1))
        scored.append((f1, model.state_dict()))
    best = max(scored, key=lambda pair: pair[0])[1]
    assert all(torch.equal(loaded[name], best[name]) for name in best)


@pytest.mark.parametrize(("make", "size"), [(gpt2, 3), (llama, 2), (t5, 3), (gpt2, 1)])
def test_a_language_models_loss_is_that_of_all_tokens_as_one_batch(evaluated, make, size):
    model, batch = make().eval(), texts()
    logs = evaluated(size, model, rows_of(batch), ddpeval.Metrics("perplexity, token_accuracy"))
    output, labels = model(**batch), batch["labels"]
    predicted = output.logits.argmax(-1)
    if make is not t5:
        predicted, labels = predicted[:, :-1], labels[:, 1:]
    assert logs["eval_loss"] == close(output.loss.item())
    assert logs["eval_perplexity"] == close(math.exp(output.loss.item()))
    assert logs["eval_token_accuracy"] == metrics.accuracy_score(labels[labels >= 0], predicted[labels >= 0])


def test_other_heads_need_only_their_task(evaluated):
    tags = texts()["labels"].where(texts()["labels"] < 0, texts()["labels"] % 3)
    model, batch = bert(BertForTokenClassification), classified(tags)
    output = model(**batch)
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("f1", task="multiclass"))
    f1 = metrics.f1_score(tags[tags >= 0], output.logits.argmax(-1)[tags >= 0], average="macro")
    assert (logs["eval_loss"], logs["eval_f1"]) == (close(output.loss.item()), close(f1))

    model, batch = bert(transformers.BertForMaskedLM), texts()
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("perplexity"))
    assert logs["eval_loss"] == close(model(**batch).loss.item()) == math.log(logs["eval_perplexity"])

    model, batch = bert(labels=1), classified(CLASSES.float())
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("mse"))
    assert logs["eval_loss"] == close(model(**batch).loss.item()) == logs["eval_mse"]

    model, batch = bert(labels=2), classified(CLASSES % 2)
    logs = evaluated(1, model, rows_of(batch), ddpeval.Metrics("auroc", task="binary"))
    assert logs["eval_auroc"] == close(metrics.roc_auc_score(CLASSES % 2, model(**batch).logits.detach().diff()))


def summed_loss(outputs, labels, num_items_in_batch):
    return cross_entropy(outputs.logits, labels, reduction="sum", label_smoothing=0.2) / num_items_in_batch


class WithItsOwnLoss(Trainer):
    def compute_loss(self, model, inputs, return_outputs, num_items_in_batch):
        labels, outputs = inputs.pop("labels"), model(**inputs)
        return summed_loss(outputs, labels, num_items_in_batch), outputs


@pytest.mark.parametrize(
    "settings",
    [{"label_smoothing_factor": 0.2}, {"named": {"compute_loss_func": summed_loss}}, {"kind": WithItsOwnLoss}],
)
def test_a_loss_of_the_users_is_exact_too(evaluated, settings):
    model, batch = bert(), classified()
    logs = evaluated(3, model, rows_of(batch), ddpeval.Metrics("accuracy", task="multiclass"), **settings)
    assert logs["eval_loss"] == close(cross_entropy(model(**batch).logits, CLASSES, label_smoothing=0.2).item())


class Stream(IterableDataset):
    def __iter__(self):
        return iter(rows_of(classified()))


class WithItsOwnLoader(Trainer):
    def get_eval_dataloader(self, data=None):
        return DataLoader(self.eval_dataset, 2, sampler=DistributedSampler(self.eval_dataset))


@pytest.mark.parametrize(
    "settings",
    [
        {"data": Stream()},
        {"dataloader_drop_last": True},
        {"train_sampling_strategy": "group_by_length"},
        {"per_device_eval_batch_size": 16},
        {"per_device_eval_batch_size": 6, "accelerator_config": {"split_batches": True}},
        {"kind": WithItsOwnLoader},
        {"named": {"preprocess_logits_for_metrics": lambda logits, labels: logits.argmax(-1)}},
    ],
    ids=lambda settings: list(settings)[-1],
)
def test_each_sample_counts_once_however_it_is_loaded(evaluated, settings):
    def call(trainer):
        torch.manual_seed(trainer.args.process_index)
        logs = trainer.evaluate()
        return {**logs, "samples": trainer.results["eval"].coverage.samples}

    model, batch = bert(), classified()
    chosen = ddpeval.Metrics("accuracy, sum(input=target)", task="multiclass")
    logs = evaluated(3, model, chosen=chosen, call=call, **{"data": rows_of(batch), **settings})
    output = model(**batch)
    assert (logs["samples"], logs["eval_sum"], logs["eval_loss"]) == (COUNT, 8, close(output.loss.item()))
    assert logs["eval_accuracy"] == metrics.accuracy_score(CLASSES, output.logits.argmax(1))


def test_several_sets_have_their_own_names_and_one_picks_the_best_model(evaluated):
    def call(trainer):
        trainer.train()
        return {**trainer.evaluate(), "best": trainer.state.best_metric}

    rows, chosen = rows_of(classified()), ddpeval.Metrics("sum(input=target), accuracy", task="multiclass")
    settings = {"eval_strategy": "epoch", "save_strategy": "best", "metric_for_best_model": "few_sum"}
    logs = evaluated(
        2, bert(), {"all": rows, "few": rows[:3]}, chosen, call=call, named={"train_dataset": rows}, **settings
    )
    assert (logs["eval_all_sum"], logs["eval_few_sum"], logs["best"]) == (8, 3, 3)


def test_no_batchs_logits_outlive_the_next_batch(evaluated):
    def call(trainer):
        def note(model, inputs, output):
            alive.append(sum(storage() is not None for storage in storages))
            storages.append(weakref.ref(output.logits.untyped_storage()))

        storages, alive = [], []
        trainer.model.register_forward_hook(note)
        trainer.accelerator.pad_across_processes = trainer.gather_function = None  # They would copy what piles up.
        trainer.evaluate()
        return {"alive": alive}

    assert evaluated(1, gpt2(), rows_of(texts()), ddpeval.Metrics("perplexity"), call=call) == {"alive": [0] * 4}


def test_predict_and_compute_metrics_still_get_all_predictions(evaluated):
    model, batch = bert(), classified()

    def call(trainer):
        unlabelled = trainer.predict(rows_of({key: batch[key] for key in ("input_ids", "attention_mask")}))
        labelled = trainer.predict(rows_of(batch))
        assert "test_accuracy" not in unlabelled.metrics
        assert unlabelled.predictions.tolist() == labelled.predictions.tolist()
        return {**labelled.metrics, **trainer.evaluate(), "predicted": labelled.predictions.argmax(1).tolist()}

    named = {"compute_metrics": lambda outputs: {"rows": len(outputs.predictions)}}
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("accuracy", task="multiclass"), call=call, named=named)
    assert logs["predicted"] == model(**batch).logits.argmax(1).tolist() and logs["eval_rows"] == COUNT
    assert logs["test_accuracy"] == logs["eval_accuracy"] == metrics.accuracy_score(CLASSES, logs["predicted"])


def test_as_a_mixin_it_scores_generated_text(evaluated):
    class Generating(Trainer, transformers.Seq2SeqTrainer):
        pass

    words = {"<pad>": 0, "</s>": 1, **{f"w{number}": number for number in range(2, WORDS)}}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.WordLevel(words)), pad_token="<pad>", eos_token="</s>"
    )
    model, batch = t5().eval(), texts()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(30):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    named = {"processing_class": tokenizer, "data_collator": transformers.default_data_collator}
    settings = {"predict_with_generate": True, "generation_max_length": 7}
    chosen = ddpeval.Metrics("bleu(max_order=2), wer, exact_match")
    logs = evaluated(3, model, rows_of(batch), chosen, kind=Generating, named=named, **settings)

    generated = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], max_length=7)
    hypotheses, references = (
        tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in (generated, batch["input_ids"])
    )
    bleu = sacrebleu.BLEU(tokenize="none", max_ngram_order=2).corpus_score(hypotheses, [references]).score
    assert bleu > 0 and logs["eval_bleu"] == close(bleu / 100)
    assert logs["eval_loss"] == close(model(**batch).loss.item())


def test_metric_inputs_can_add_groups(evaluated):
    class ByLength(Trainer):
        def metric_inputs(self, inputs, logits, labels):
            long = inputs["attention_mask"].sum(1) > 5
            return {"prediction": logits, "target": labels, "group": long.long()}

    model, batch = bert(), classified()
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("accuracy(by=group)", task="multiclass"), kind=ByLength)
    right, long = model(**batch).logits.argmax(1) == CLASSES, batch["attention_mask"].sum(1) > 5
    assert logs["eval_accuracy.by_group/1"] == close(right[long].float().mean())


def test_mistakes_are_told_before_they_cost_a_training(alone, tmp_path):
    with launched(alone):
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, metric_for_best_model="ppl")
        with pytest.raises(ddpeval.Error, match="task"):
            Trainer(bert(), arguments, metrics=ddpeval.Metrics("f1"))
        with pytest.raises(ddpeval.Error, match=r"a ddpeval\.Metrics"):
            Trainer(bert(), arguments, metrics="f1")
        with logged() as lines:
            Trainer(gpt2(), arguments, metrics=ddpeval.Metrics("ppl")).evaluate(rows_of(texts()))
    assert len(lines) == 1 and "greater_is_better=False" in lines[0]


@pytest.mark.parametrize("size", [1, 3])
def test_functions_are_logged_and_the_worst_samples_have_their_indices(evaluated, size):
    def call(trainer):
        return {**trainer.evaluate(), "worst": trainer.results["eval"]["ce.highest.ids"].tolist()}

    chosen = {
        "ce": ddpeval.from_samples(torch.nn.CrossEntropyLoss(reduction="none"), highest=COUNT),
        "kappa": ddpeval.from_rows(lambda target, prediction: metrics.cohen_kappa_score(target, prediction.argmax(1))),
    }
    model, batch = bert(), classified()
    logs = evaluated(size, model, rows_of(batch), ddpeval.Metrics(chosen), call=call)
    logits = model(**batch).logits
    losses = cross_entropy(logits, CLASSES, reduction="none")
    assert logs["eval_ce"] == close(losses.mean().item())
    assert logs["eval_kappa"] == metrics.cohen_kappa_score(CLASSES, logits.argmax(1))
    assert logs["worst"] == losses.argsort(descending=True).tolist()


@pytest.mark.parametrize(("options", "warnings"), [({}, 1), ({"ignore_index": None}, 0)])
def test_a_function_that_gets_an_ignored_label_is_warned_of_once(alone, tmp_path, options, warnings):
    hits = ddpeval.from_samples(lambda prediction, target: prediction.argmax(1) == target, **options)
    rows = rows_of(classified(CLASSES.masked_fill(torch.arange(COUNT) % 2 == 1, -100)))
    with launched(alone), logged() as lines:
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, per_device_eval_batch_size=2)
        Trainer(bert(), arguments, metrics=ddpeval.Metrics({"hits": hits})).evaluate(rows)
    assert len(lines) == warnings and all("hits: the labels hold -100" in line for line in lines)


class ShiftingItself(Trainer):
    def metric_inputs(self, inputs, logits, labels):
        return {"prediction": logits[:, :-1], "target": labels[:, 1:]}


class ShiftingItselfWithItsOwnLoss(ShiftingItself):
    def compute_loss(self, *arguments, **named):
        return super().compute_loss(*arguments, **named)


@pytest.mark.parametrize("kind", [ShiftingItself, ShiftingItselfWithItsOwnLoss])
def test_labels_are_never_shifted_twice_and_shift_has_no_say_in_the_loss(evaluated, alone, tmp_path, kind):
    model, batch = llama().eval(), texts()
    own = ddpeval.from_samples(lambda prediction, target: target[:, 0], shift=None, ignore_index=None)
    for chosen in ("cross_entropy", ["cross_entropy", own]):
        with pytest.raises(ddpeval.Error, match="give Metrics shift=0"), launched(alone):
            arguments = transformers.TrainingArguments(tmp_path, use_cpu=True)
            kind(model, arguments, metrics=ddpeval.Metrics(chosen)).evaluate(rows_of(batch))
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("cross_entropy", shift=0), kind=kind)
    assert logs["eval_loss"] == close(model(**batch).loss.item()) == logs["eval_cross_entropy"]


def test_the_loss_is_the_models_own_for_labels_that_are_not_its_tokens(evaluated):
    model, batch = llama().eval(), texts()
    batch["labels"] = batch["labels"].roll(-1, 1)
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics("token_accuracy"))
    assert logs["eval_loss"] == close(model(**batch).loss.item())


def test_in_a_regression_minus_100_is_a_value(evaluated):
    model, batch = bert(labels=1), classified(CLASSES * -50.0)
    logs = evaluated(2, model, rows_of(batch), ddpeval.Metrics([metrics.mean_squared_error]))
    assert logs["eval_loss"] == close(model(**batch).loss.item()) == logs["eval_mean_squared_error"]
