"""Lists that have an element for each reference or axis, where one for each sample belongs.

That is how a DataLoader collates lists, and how sacreBLEU takes references. The library refuses such an input by its
length, unless it happens to be square. A sample's list may also hold the words of one reference.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._log import warn
from ._options import plain_words
from ._tensors import holds_string_lists, is_torch

_READERS = re.compile(r"bleu|chrf|rouge|hausdorff|hd95|surfaced|nsd")
_ENOUGH_SAMPLES = 50


@functools.lru_cache
def may_read_lists(metrics: str) -> bool:
    """False if the text names no metric that takes several references, or a spacing."""
    return _READERS.search(plain_words(metrics)) is not None


class Orientation:
    """Watches a session's inputs. Each is settled by its first warning, or by its first batch that is not square."""

    def __init__(self) -> None:
        self._settled: set[str] = set()
        # By input: how much more its strings resemble those of their own sample than those of other samples.
        self._leads: dict[str, float] = {}
        # By input: how many samples it has had whose strings were all single words.
        self._unspaced: dict[str, int] = {}

    def look_at(self, inputs: Mapping[str, Any]) -> None:
        """For a batch that the library has accepted."""
        for name, rows in inputs.items():
            if self._unspaced.get(name, 0) < _ENOUGH_SAMPLES and holds_string_lists(rows):
                self._look_for_words(name, rows, inputs)
            if name in self._settled or not ((is_text := holds_string_lists(rows)) or _holds_small_tensors(rows)):
                continue
            count = len(rows)
            if any(len(row) != count for row in rows):
                self._settled.add(name)
            elif doubt := self._doubt_of_references(name, rows) if is_text else _doubt_of_tensors(name, rows):
                self._settled.add(name)
                warn(doubt)

    def _look_for_words(self, name: str, rows: Sequence[Sequence[object]], inputs: Mapping[str, Any]) -> None:
        if not all(isinstance(one, str) and len(one.split()) == 1 for row in rows for one in row):
            self._unspaced[name] = _ENOUGH_SAMPLES
        elif not _are_sentences(rows, inputs):
            self._unspaced[name] = self._unspaced.get(name, 0) + len(rows)
        else:
            self._unspaced[name] = _ENOUGH_SAMPLES
            self._settled.add(name)
            warn(
                f"{name} has lists of single words, and each word was taken for a whole reference. If a list is one "
                'sentence, the figures are wrong: pass " ".join(words)'
            )

    def _doubt_of_references(self, name: str, rows: Sequence[Sequence[object]]) -> str | None:
        pieces = [list(map(_pieces_of, row)) for row in rows]
        turned = list(map(list, zip(*pieces, strict=True)))
        if pieces == turned:
            return None
        self._leads[name] = self._leads.get(name, 0) + _likeness(pieces) - _likeness(turned)
        if self._leads[name] > 0:
            return None
        return (
            f"{name} has {len(rows)} lists of {len(rows)} strings, which were taken for each sample's references, but "
            "the strings of a list are no more alike than those of different lists. If there is a list for each "
            "reference, as in sacreBLEU's streams and a DataLoader's batches, the figures are wrong: pass "
            "list(zip(*lists))"
        )


def _are_sentences(rows: Sequence[Sequence[object]], inputs: Mapping[str, Any]) -> bool:
    """Whether lists of words are about as long as another input's sentences, and are not spellings of one answer."""
    texts = (one for one in inputs.values() if isinstance(one, (list, tuple)) and one and isinstance(one[0], str))
    words = max((sum(len(str(sentence).split()) for sentence in text) for text in texts), default=0)
    listed, pieces = sum(map(len, rows)), [list(map(_pieces_of, row)) for row in rows]
    return 2 * len(rows) < min(words, listed) and listed < 3 * words and _likeness(pieces) < listed / 10


def _pieces_of(text: object) -> set[bytes]:
    """Runs of bytes, as some scripts have no spaces. A missing reference has none."""
    data = text.encode(errors="replace") if isinstance(text, str) else text if isinstance(text, bytes) else b""
    data = b" %b " % data.lower()
    return {data[at : at + 4] for at in range(len(data) - 3)}


def _likeness(rows: Iterable[Sequence[set[bytes]]]) -> float:
    """Of each string to the next in its row, summed."""
    pairs = (pair for row in rows for pair in itertools.pairwise(row))
    return sum(len(one & other) / len(one | other) for one, other in pairs if one and other)


def _holds_small_tensors(value: Any) -> bool:
    """A tensor of three axes or more is an image or a volume, which no loader has turned round."""
    return isinstance(value, (list, tuple)) and len(value) > 1 and all(is_torch(x) and x.ndim in (1, 2) for x in value)


def _doubt_of_tensors(name: str, rows: Sequence[Any]) -> str | None:
    if all(rows[i][j].equal(rows[j][i]) for i, j in itertools.combinations(range(len(rows)), 2)):
        return None
    return (
        f"{name} is a list of {len(rows)} tensors of length {len(rows)}, which were taken for a tensor for each "
        "sample. If a DataLoader made it of each sample's tuple or list, the figures are wrong: pass "
        f"torch.stack({name}, 1). If not, torch.stack({name}) ends this warning"
    )
