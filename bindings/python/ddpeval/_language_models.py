"""What Hugging Face's causal and sequence-to-sequence models mean by their labels and logits."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ._communicator import Communicator
from ._errors import Error
from ._forward import DefaultForward, Forward, behind_wrappers, split_mapping
from ._log import warn
from ._metric_list import without_functions
from ._options import plain_words
from ._tensors import holds_string_lists, holds_strings, is_torch

_DEFAULTS = {"task": "multiclass", "scores": "logits", "class_axis": -1, "ignore_index": -100}
# Models without an encoder whose own loss holds each position's logits against that same position's label.
_NEVER_SHIFT = {"bart", "bigbird_pegasus", "blenderbot", "blenderbot-small", "marian", "mbart", "mvp", "pegasus"}
_NEVER_SHIFT |= {"plbart", "prophetnet", "trocr", "whisper", "cpmant", "flaubert", "xlm", "xlnet"}
_INPUTS_OF_METRICS = ("weight", "mask", "group")
_SAY_WHICH = "pass shift=1 if labels[t] is the token at position t, or shift=0 if it is the token after that"


def language_model_in(model: Any) -> Any:
    """The outermost such model among the layers of `model`, or None."""
    return next(filter(_is_language_model, behind_wrappers(model).modules()), None)


def _is_language_model(model: Any) -> bool:
    """Asks by attribute, which PEFT's wrapper passes on."""
    can_generate = getattr(model, "can_generate", None)
    return hasattr(getattr(model, "config", None), "model_type") and callable(can_generate) and bool(can_generate())


def _has_encoder(model: Any) -> bool:
    return bool(getattr(model.config, "is_encoder_decoder", False))


def shifts_labels(model: Any) -> bool:
    return not _has_encoder(model) and model.config.model_type not in _NEVER_SHIFT


class _LanguageModelForward(DefaultForward):
    def __init__(self, model: Any, warns: bool) -> None:
        super().__init__(model, warns)
        self._has_encoder, self._shifts = _has_encoder(model), shifts_labels(model)

    def takes(self, key: str, value: Any) -> bool:
        # Its **kwargs swallow anything, and reach the attention, where a column named `query` clashes with an argument.
        passed_on = not holds_strings(value) and not holds_string_lists(value) and key not in _INPUTS_OF_METRICS
        return key in self._parameters or (passed_on and super().takes(key, value))

    def has_shift_labels(self, batch: Any) -> bool:
        return self._shifts and isinstance(batch, Mapping) and batch.get("shift_labels") is not None

    def split(self, batch: Any) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        if self.has_shift_labels(batch):
            batch = {**batch, "labels": batch["shift_labels"]}
            del batch["shift_labels"]
        arguments, keywords, inputs = super().split(batch)
        if arguments and isinstance(batch, Mapping) and batch.get("inputs_embeds") is arguments[0]:
            keywords["inputs_embeds"] = arguments.pop()
        decoder_is_fed = keywords.keys() & {"decoder_input_ids", "decoder_inputs_embeds", "labels"}
        if self._has_encoder and not decoder_is_fed and is_torch(inputs.get("target")):
            keywords["labels"] = inputs["target"].contiguous()
        return arguments, keywords, inputs


class _Labels(NamedTuple):
    """How many labels are the token at their own position, how many are shifted already, and how many don't tell."""

    unshifted: int
    shifted: int
    unclear: int

    def shift(self) -> int | None:
        if self.unshifted > self.shifted + self.unclear:
            return 1
        return 0 if self.shifted > self.unshifted + self.unclear else None


class LanguageModelRun:
    """One `evaluate` of such a model: a forward that feeds it, and the options that give its own loss.

    A causal model shifts its labels, but programs also come with labels that they have shifted themselves, under the
    same key and options. Only the tokens tell the two apart. The ranks' first batches decide, since `begin` must know,
    and `check` holds that against all batches, so that the sharding can't change a figure.

    A `forward` of the user's, or a module of theirs around the model, may do anything. It gets no options, only a
    warning if it leaves the labels unshifted.
    """

    def __init__(
        self, model: Any, forward: Forward | None, metrics: str, options: Mapping[str, Any], comm: Communicator
    ) -> None:
        self._comm, self._options = comm, options
        self._default = _LanguageModelForward(model, comm.rank == 0)
        self.forward = self._default if forward is None else forward
        self._given = {plain_words(option): value for option, value in options.items()}
        text = plain_words(without_functions(metrics))  # Their shift=none only ends a warning.
        self._metric_says_shift = "shift=" in text
        self._watches = shifts_labels(model) and "shift" not in self._given
        # The other stages of a pipeline may be models of another kind, which would not come to `check`.
        sharded = options.get("sharded") or options.get("model_shard") is not None
        if forward is not None and (self._metric_says_shift or sharded):
            self._watches = False
        # Whoever names the class axis lays out the inputs by hand, and has labels taken as they are.
        self._usual_shift = 0 if "classaxis" in self._given or "classaxis=" in text else 1
        self._shift = 0
        self._counts: Any = None
        self._earlier = [0, 0, 0]

    def prepare(self, loader: Iterable[Any]) -> tuple[Iterable[Any], dict[str, Any]]:
        """Collective. The batches to run in place of `loader`'s, and the options for `begin`."""
        if self.forward is not self._default:
            return loader, dict(self._options)
        defaults = dict(_DEFAULTS)
        if self._watches:
            batches = iter(loader)
            first = list(itertools.islice(batches, 1))
            loader = itertools.chain(first, batches)
            counts = self._count(first[0], self._default.split(first[0])[2].get("target")) if first else None
            labels = self._on_all_ranks(None if counts is None else counts.tolist())
            defaults["shift"] = self._shift = self._shift_for(labels)
        return loader, {**{k: v for k, v in defaults.items() if plain_words(k) not in self._given}, **self._options}

    def supplies_shift(self) -> bool:
        """Whether `prepare` chose to shift, where the user said nothing of it."""
        return self._shift == 1 and not self._metric_says_shift

    def observe(self, batch: Any, inputs: Mapping[str, Any]) -> None:
        labels = inputs.get("target")
        if not self._watches or (self.forward is not self._default and not _has_same_positions(inputs)):
            return
        if (counts := self._count(batch, labels)) is not None:
            self._counts = counts if self._counts is None else self._counts + counts.to(self._counts.device)

    def label_counts(self) -> list[int]:
        """What `check` needs of the batches so far."""
        observed = [0, 0, 0] if self._counts is None else self._counts.tolist()
        return [a + b for a, b in zip(self._earlier, observed, strict=True)]

    def add_label_counts(self, counts: list[int]) -> None:
        """Takes in those of batches that an earlier run has evaluated."""
        self._earlier = [a + b for a, b in zip(self._earlier, counts, strict=True)]

    def check(self) -> None:
        """Collective."""
        if not self._watches:
            return
        labels, doubt = self._on_all_ranks(self.label_counts()), None
        if self.forward is not self._default:
            if labels.shift() == 1:
                doubt = "the target is a causal model's own input tokens, unshifted"
        elif self._shift_for(labels) != self._shift:
            raise Error(f"the first batches and the rest differ on whether the labels are shifted; {_SAY_WHICH}")
        elif labels.shift() is None and any(labels) and not self._metric_says_shift:
            doubt = f"the tokens don't show whether the labels are shifted, so shift={self._shift} was used"
        if doubt is not None and self._comm.rank == 0:
            warn(f"{doubt}; {_SAY_WHICH}")

    def _shift_for(self, labels: _Labels) -> int:
        return self._usual_shift if (shift := labels.shift()) is None else shift

    def _on_all_ranks(self, counts: list[int] | None) -> _Labels:
        return _Labels(*self._comm.allreduce(counts or [0, 0, 0]))

    def _count(self, batch: Any, labels: Any) -> Any:
        """The fields of `_Labels` for one batch, as a tensor. A label that fits both readings is left out."""
        if not is_torch(labels):
            return None
        if labels.ndim != 2 or (self.forward is self._default and self._default.has_shift_labels(batch)):
            return labels.long().new_tensor([0, labels.numel(), 0])
        counted = labels >= 0
        if isinstance(ignored := self._given.get("ignoreindex"), int):
            counted &= labels != ignored
        tokens, mask = (_laid_out_as(labels, tensor) for tensor in _tokens_and_mask(batch))
        if mask is not None:
            counted &= mask != 0
        if tokens is None:
            return labels.long().new_tensor([0, 0, 1]) * counted.sum()
        same = labels == tokens
        # The token after the last is not in the batch. A last label that is not its own position's is taken for it.
        following = ~same
        following[:, :-1] = labels[:, :-1] == tokens[:, 1:]
        kinds = [same & ~following, following & ~same, ~same & ~following]
        return (sys.modules["torch"].stack(kinds) & counted).sum((1, 2))


def _tokens_and_mask(batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, Mapping):
        return (batch[0] if isinstance(batch, (list, tuple)) and batch else batch), None
    rest = [*split_mapping(batch)[0].values()]
    return rest[0] if len(rest) == 1 else batch.get("input_ids"), batch.get("attention_mask")


def _has_same_positions(inputs: Mapping[str, Any]) -> bool:
    """Whether there is a prediction for each of the target's positions, as there is not for generated text."""
    prediction, target = (tuple(getattr(inputs.get(name), "shape", ())) for name in ("prediction", "target"))
    return len(target) == 2 and target[1] in prediction[1:]


def _laid_out_as(labels: Any, tensor: Any) -> Any:
    return tensor.to(labels.device) if is_torch(tensor) and tensor.shape == labels.shape else None
