"""One pass of Hugging Face's Trainer over an evaluation set."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
import transformers
from accelerate.data_loader import BatchSamplerShard, DataLoaderDispatcher
from accelerate.utils import find_batch_size
from transformers.trainer_pt_utils import LengthGroupedSampler

from ._adapters import begin_as_is, communicator_for
from ._batches import map_tensors
from ._communicator import Communicator
from ._errors import Error
from ._forward import behind_wrappers
from ._language_models import LanguageModelRun, language_model_in, shifts_labels
from ._log import warn
from ._metric_list import metric_list
from ._metrics import Metrics
from ._options import plain_words
from ._positions import Share, sample_count, some_samples
from ._result import Result
from ._samplers import Dealing, recognise
from ._session import Session, begin

_IGNORED = -100


def generates(trainer: Any) -> bool:
    return bool(getattr(trainer.args, "predict_with_generate", False))


def tokenizer_of(trainer: Any) -> Any:
    return trainer.processing_class if hasattr(trainer.processing_class, "decode") else None


def check_metrics(trainer: Any, metrics: Metrics) -> None:
    """Finds a mistake in the metrics before the training, not at its first evaluation."""
    language = {"task": "multiclass"} if _language_model_of(trainer) is not None else {}
    options = _with_defaults(metrics._options, {**_defaults(trainer, None), **language})
    with Communicator.alone() as alone:
        begin(alone, metrics._metrics, **options).abandon()


class TrainerPass:
    """Takes the place of `prediction_step`: each batch's outputs go to a session, and only then, if at all, to Trainer.

    The session opens at the first batch, when Trainer has prepared the model, and the labels can be seen.
    """

    def __init__(self, trainer: Any, metrics: Metrics, loader: Any, predicts: bool, stack: ExitStack) -> None:
        self._trainer, self._metrics, self._loader, self._stack = trainer, metrics, loader, stack
        self._predicts = predicts
        self._own_step, self._own_count = trainer.prediction_step, trainer._get_num_items_in_batch
        self._comm = communicator_for(metrics, trainer.args.world_size)
        with self._comm._collective():
            if getattr(getattr(trainer.accelerator, "parallelism_config", None), "non_data_parallel_size", 1) > 1:
                raise Error("this Trainer can't tell the samples apart under tensor or context parallelism; use begin")
            self._dealing = _dealing_of(loader, self._comm)
        self._language_model = _language_model_of(trainer)
        self._language: LanguageModelRun | None = None
        self._session: Session | None = None
        # The loss's shift, and whether the metrics have one that the user did not ask for.
        self._shift, self._supplies_shift = 0, False
        self._steps = self._given = 0
        # The labels of the functions that would count a target of -100, until there has been one.
        self._unwarned: list[str] = []
        # The sum of the items' losses, and their number.
        self._loss = torch.zeros(2, dtype=torch.float64, device="cpu")

    def step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None, **named: Any) -> Any:
        if not self._steps:
            self._start(model, inputs)
        self._steps += 1
        # Label smoothing and many a compute_loss take the labels out of the batch that they get.
        loss, logits, labels = outputs = self._own_step(model, _copy(inputs), False, ignore_keys=ignore_keys, **named)
        if self._session is None:
            return outputs
        if inputs.get("shift_labels") is not None and self._language is not None:
            labels = inputs["shift_labels"]
        if self._trainer.preprocess_logits_for_metrics is not None:
            logits = self._trainer.preprocess_logits_for_metrics(logits, labels)
        batch = self._trainer.metric_inputs(inputs, logits, labels)
        count, given = self._samples(inputs), sample_count(batch)
        if given not in (None, count):
            raise Error(f"the metrics' inputs have {given} samples, but the batch has {count}; give a row for each")
        if self._supplies_shift and _is_shifted(batch.get("target"), self._labels(inputs)):
            raise Error(
                "metric_inputs gives shifted labels, and the metrics would shift them again; give Metrics shift=0"
            )
        if self._unwarned and isinstance(target := batch.get("target"), torch.Tensor) and (target == _IGNORED).any():
            warn(
                f"{', '.join(self._unwarned)}: the labels hold {_IGNORED}, which a function gets as it is; have it "
                "leave those out. If it does, give that metric ignore_index=None"
            )
            self._unwarned = []
        real = self._real(count)
        self._session.update(batch if given is None or real == count else some_samples(batch, 0, real))
        if self._language is not None:
            self._language.observe(inputs, {"target": self._labels(inputs)})
        if loss is not None:
            counted = self._without_padding(inputs, count, real) if 0 < real < count else inputs
            # All ranks run the model again or none does, since a sharded one communicates.
            if self._is_last() and self._comm.any(counted is not inputs):
                loss = self._own_step(model, _copy(counted), True, ignore_keys=ignore_keys)[0]
            if real and (items := self._items(counted, real)):
                self._loss += self._loss.new_tensor([loss.item() * items, items])
        wanted = not prediction_loss_only and (self._predicts or self._trainer.compute_metrics is not None)
        return outputs if wanted else (None, None, None)

    def items_in_batch(self, batches: list[Any], device: Any) -> Any:
        """What a summed loss is divided by. Trainer's own count has a causal model's first labels in it too."""
        counted = self._own_count(batches, device)
        if not isinstance(counted, torch.Tensor) or counted.ndim:  # DataParallel has one for each GPU.
            return counted
        return counted.new_tensor(self._items(batches[0], self._samples(batches[0])))

    def finish(self) -> tuple[Result | None, float | None]:
        """Collective. The result, and the loss if the model has one."""
        if not self._steps:
            self._start(self._trainer.model, None)
        if self._session is None:
            return None, None
        result = self._session.finish()
        if self._language is not None:
            self._language.check()
        total, items = self._comm.allreduce(self._loss).tolist()
        return result, total / items if items else None

    def _start(self, model: Any, first: Any) -> None:
        trainer, comm, metrics = self._trainer, self._comm, self._metrics
        has_labels = first is not None and any(first.get(name) is not None for name in trainer.label_names)
        if self._predicts and not comm.any(has_labels):
            return
        options = {"step": trainer.state.global_step, **metrics._options}
        if self._language_model is not None:
            text = metric_list(metrics._metrics).text
            self._language = LanguageModelRun(self._language_model, None, text, options, comm)
            options = self._language.prepare([] if first is None else [first])[1]
            self._supplies_shift = self._language.supplies_shift()
            self._shift = self._shift_of_loss(first)
        defaults = _defaults(trainer, None if first is None else self._labels(first))
        if "ignore_index" in defaults and "ignoreindex" not in map(plain_words, options):
            # The user has not spoken of it, and there may be no such label. So `step` warns if it meets one.
            metrics = copy.copy(metrics)
            metrics._metrics = listed = metric_list(metrics._metrics, warns_of_ignored=False)
            self._unwarned = [label for label, _, metric in listed.custom if metric._may_count_ignored]
        options = _with_defaults(options, defaults)
        self._session = self._stack.enter_context(begin_as_is(comm, metrics, model, **options, loader=self._dealing))

    def _shift_of_loss(self, first: Any) -> int:
        """Collective. The metrics' options have no say in it. Of a loss of the user's, only the tokens tell."""
        trainer, batches = self._trainer, [] if first is None else [first]
        if trainer.compute_loss_func is None and type(trainer).compute_loss is transformers.Trainer.compute_loss:
            return int(shifts_labels(self._language_model) and all(one.get("shift_labels") is None for one in batches))
        return int(LanguageModelRun(self._language_model, None, "", {}, self._comm).prepare(batches)[1].get("shift", 0))

    def _real(self, count: int) -> int:
        """How many of this batch's `count` samples are not padding."""
        first, self._given = self._given, self._given + count
        comm, dealing = self._comm, self._dealing
        if dealing.shard_block is not None and dealing.dataset_size is not None:
            return len(Share(comm.rank, comm.size, dealing.shard_block, dealing.dataset_size).positions(first, count))
        # Accelerate notes how many samples of all ranks' last batches are real.
        if getattr(self._loader, "end_of_dataloader", False) and self._loader.remainder > 0:
            return min(max(int(self._loader.remainder) - comm.rank * count, 0), count)
        return count

    def _is_last(self) -> bool:
        """Whether this batch is one of those that may have padding. It is so on all ranks at once."""
        if hasattr(self._loader, "end_of_dataloader"):
            return bool(self._loader.end_of_dataloader)
        return self._dealing.shard_block is not None and self._steps == len(self._loader)

    def _labels(self, inputs: Any) -> torch.Tensor | None:
        names = self._trainer.label_names
        labels = inputs.get("shift_labels", inputs.get(names[0]) if len(names) == 1 else None)
        return labels if isinstance(labels, torch.Tensor) else None

    def _samples(self, inputs: Any) -> int:
        labels = self._labels(inputs)
        return int(find_batch_size(inputs) if labels is None else len(labels))

    def _items(self, inputs: Any, samples: int) -> int:
        """What the batch's loss is a mean over: the labels that count, or else the samples."""
        labels = self._labels(inputs)
        has_ctc = hasattr(getattr(self._trainer.model, "config", None), "ctc_loss_reduction")
        if labels is None or has_ctc or _is_regression(self._trainer, labels):
            return samples
        return int((labels[:, self._shift :] if self._shift else labels).ne(_IGNORED).sum())

    def _without_padding(self, inputs: Any, count: int, real: int) -> Any:
        if self._language_model is None:
            return {name: rows[:real] if _has_length(rows, count) else rows for name, rows in inputs.items()}
        # The samples stay, since the images that go with text need not have a row for each.
        inputs = _copy(inputs)
        for name in inputs.keys() & {"shift_labels", *self._trainer.label_names}:
            inputs[name] = inputs[name].clone()
            inputs[name][real:] = _IGNORED
        return inputs


def _is_shifted(target: Any, labels: torch.Tensor | None) -> bool:
    """Whether `target` is `labels` from the second position on, with or without one more at the end."""
    if target is labels or labels is None or not isinstance(target, torch.Tensor) or target.ndim != 2:
        return False
    start = target[:, : labels.shape[1] - 1].to(labels)
    return torch.equal(start, labels[:, 1:]) and not torch.equal(start, labels[:, :-1])


def _is_regression(trainer: Any, labels: torch.Tensor | None) -> bool:
    """By the rule of the models for sequence classification. There -100 is a value like any other."""
    config = getattr(trainer.model, "config", None)
    if (problem := getattr(config, "problem_type", None)) is not None:
        return bool(problem == "regression")
    return getattr(config, "num_labels", None) == 1 and (labels is None or labels.ndim == 1)


def _has_length(rows: Any, count: int) -> bool:
    return (
        rows.shape[:1] == (count,) if isinstance(rows, torch.Tensor) else isinstance(rows, list) and len(rows) == count
    )


def _copy(inputs: Any) -> Any:
    return map_tensors(inputs, lambda tensor: tensor)


def _language_model_of(trainer: Any) -> Any:
    """The model, if it is one whose logits predict its labels' tokens."""
    model = language_model_in(trainer.model)
    return model if model is behind_wrappers(trainer.model) else None


def _defaults(trainer: Any, labels: torch.Tensor | None) -> dict[str, Any]:
    defaults: dict[str, Any] = {"scores": "logits"}
    if not _is_regression(trainer, labels):
        defaults["ignore_index"] = _IGNORED
    if labels is None or labels.ndim <= 2:  # An image's classes come before its pixels.
        defaults["class_axis"] = -1
    if generates(trainer) and tokenizer_of(trainer) is not None:
        defaults["tokens"] = "text"
    return defaults


def _with_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    given = set(map(plain_words, options))
    return {**{name: value for name, value in defaults.items() if plain_words(name) not in given}, **options}


def _dealing_of(loader: Any, comm: Communicator) -> Dealing:
    """Beside the loaders that `begin` knows, those whose only copies are the padding that `_real` takes off."""
    dealing = recognise(loader, comm)
    batches = getattr(loader, "batch_sampler", None)
    if isinstance(loader, DataLoaderDispatcher):
        size = len(loader.dataset) if hasattr(loader.dataset, "__len__") else None
        return Dealing(size)
    if isinstance(batches, BatchSamplerShard) and isinstance(batches.batch_sampler.sampler, LengthGroupedSampler):
        return Dealing(len(loader.dataset))
    if dealing.needs_ids is not None:
        return replace(dealing, needs_ids=f"{dealing.needs_ids} (a Trainer's inputs come from its metric_inputs)")
    return dealing
