"""Metrics that accumulate on each rank by itself, and meet the other ranks only to compute."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ._communicator import Communicator, default_place, or_default
from ._errors import Error, Status, summarize
from ._log import warn
from ._metric_list import metric_list
from ._options import integer
from ._positions import Share, sample_count, some_samples
from ._result import Coverage, Result
from ._samplers import Dealing, recognise
from ._session import Session, begin, inputs_by_name, reason_to_know_ids
from ._tensors import Ragged, as_array

_OF_THE_DEALING = ("loader", "dataset_size", "shard_block", "first_index")
_LOST_STATE = "a saved state may be missing, or from before its evaluation was through"
_CUT_SHORT = "a loader with drop_last, or compute() before the last batch, is the likely cause (peek() allows that)"
_RESET = "call reset() between two passes over the data"
_PAST_THE_END = "correct either, or mask padding"
_GIVE_COMM = "give Metrics a `comm`, or call update only after init_process_group"


class _Place(NamedTuple):
    """Stands in for the communicator while a loader is examined."""

    rank: int
    size: int

    def _unjoined_peers(self) -> str:
        return (
            f"the loader holds a shard, but as far as Metrics can tell this is rank {self.rank} of {self.size}; "
            f"{_GIVE_COMM}"
        )


@dataclass
class _State:
    """All that `reset` forgets."""

    # Set by the first call that needs them, when the ranks exist.
    dealing: Dealing | None = None
    share: Share | None = None
    place: _Place | None = None
    given: int = 0
    has_ids: bool | None = None
    # The samples are in a session that no other rank knows of, or after a copy in its saved state.
    session: Session | None = None
    saved: bytes | None = field(default=None, repr=False)
    failure: Error | None = None
    computed: Coverage | None = None


class Metrics:
    """Metrics with `update`, `compute` and `reset`. It can be made before the ranks exist, copied and pickled.

    It takes the arguments of `begin`, but for `model`. `comm` is by default all ranks, as `compute` finds them.
    """

    def __init__(self, metrics: Any, *, comm: Communicator | None = None, **options: Any) -> None:
        if isinstance(metrics, Communicator):
            raise Error("Metrics takes the metrics first; pass the communicator as comm=")
        if comm is not None and not isinstance(comm, Communicator):
            raise Error(f"comm is a {type(comm).__name__}, but a ddpeval.Communicator is expected")
        if options.get("model") is not None:
            raise Error(
                "Metrics can't guard a model, as it has no collective start; leave out model, or use ddpeval.begin. "
                "The adapters for Lightning and Trainer guard theirs"
            )
        self._metrics = list(metrics) if isinstance(metrics, Iterator) else metrics
        self._comm, self._options = comm, options
        self._state = _State()

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"ddpeval.Metrics({self._metrics!r}{options})"

    def __copy__(self) -> Metrics:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _state=self._copied_state())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Metrics:
        twin = copy.copy(self)  # The communicator and the loader are shared.
        twin._metrics = copy.deepcopy(self._metrics, memo)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        if self._comm is not None:
            raise TypeError("a ddpeval.Metrics with a `comm` can't be pickled; leave comm out to use all ranks")
        return {**vars(self), "_state": self._copied_state()}

    def _copied_state(self) -> _State:
        state = self._state
        saved = state.saved if state.session is None else state.session.save()
        return replace(state, session=None, saved=saved)

    def update(self, /, *unnamed: Any, **named: Any) -> None:
        """Adds one batch, as `Session.update` does. Local.

        After a failure, `update` and every rank's `compute` repeat it until `reset`, so no batch is lost in silence.
        """
        state = self._state
        try:
            session = self._session()
            session.update(self._placed(session._completed(inputs_by_name(unnamed, named))))
        except BaseException as error:
            state.session, state.saved = None, None
            state.failure = _as_local(error)
            if isinstance(error, Error):
                raise _as_local(error) from error.__cause__
            raise

    def compute(self) -> Result:
        """Collective. The result of all ranks' updates since `reset`. It may be repeated, and updates may go on."""
        comm, state = or_default(self._comm), self._state
        try:
            with self._joined(comm, whole=True) as session:
                result = session.finish()
        except Error as error:
            if error.status is not Status.BAD_COVERAGE:
                raise
            message = str(error).replace(_LOST_STATE, _CUT_SHORT)
            if message == str(error) and state.computed is not None:
                message += f"; or, as compute() has run before, {_RESET}"
            raise Error(message, error.status, error.rank, error.poisoned) from None
        if comm.rank == 0 and state.computed is not None and _is_second_pass(state.computed, result.coverage):
            warn(
                f"all samples since the last compute() have ids that were counted before it, and were dropped; {_RESET}"
            )
        state.computed = result.coverage
        return result

    def peek(self, *, local: bool = False) -> Result:
        """Collective. As `compute`, but for part of a pass: `dataset_size` is not checked, and nothing is logged.

        With `local` it is of this rank's samples alone, and no other rank takes part.
        """
        if local:
            return self._session().peek(local=True)
        with self._joined(or_default(self._comm), whole=False) as session:
            return session._finish()

    def reset(self) -> None:
        """Local. Forgets all updates, and any failure."""
        self._state = _State()

    def _joined(self, comm: Communicator, whole: bool) -> Session:
        """Collective. A session of all ranks, into which this one has loaded its samples."""
        state = self._state
        try:
            if state.failure is not None:
                raise copy.copy(state.failure)
            dealing = self._dealing()
            if state.place not in (None, (comm.rank, comm.size)):
                assert state.place is not None
                raise Error(
                    f"Metrics took its samples for those of rank {state.place.rank} of {state.place.size}, but it "
                    f"computes as rank {comm.rank} of {comm.size}; {_GIVE_COMM}"
                )
            saved = self._copied_state().saved
        except Exception as error:
            comm._refuse(error)
        size = dealing.dataset_size if whole else None
        session = self._begin(comm, Dealing(size, order=dealing.order))
        try:
            if saved is not None:
                session.load(saved)
        except BaseException as error:
            session.abandon(summarize(error)[1])
            raise
        return session

    def _begin(self, comm: Communicator, dealing: Dealing, **more: Any) -> Session:
        return begin(comm, self._metrics, loader=dealing, **{**self._session_options(), **more})

    def _session_options(self) -> dict[str, Any]:
        return {name: value for name, value in self._options.items() if name not in _OF_THE_DEALING}

    def _session(self) -> Session:
        """This rank's own."""
        state = self._state
        if state.failure is not None:
            raise copy.copy(state.failure)
        if state.session is None:
            dealing = self._dealing()
            first = None if dealing.first_index is None else dealing.first_index + state.given
            session = self._begin(Communicator.alone(), Dealing(dealing.dataset_size), first_index=first)
            if state.saved is not None:
                session.load(state.saved)
            state.session, state.saved = session, None
        return state.session

    def _dealing(self) -> Dealing:
        state, option = self._state, self._options.get
        if state.dealing is not None:
            return state.dealing
        place: Any = _Place(*(default_place() if self._comm is None else (self._comm.rank, self._comm.size)))
        dealing = Dealing() if option("loader") is None else recognise(option("loader"), place)
        told = option("dataset_size"), option("shard_block"), option("first_index")
        dealing = dealing.as_told(place, *told, option("disjoint", False), option("allow_missing", False))
        if dealing.shard_block is not None:
            if dealing.dataset_size is None or dealing.first_index is not None:
                raise Error("shard_block needs dataset_size, to tell where the padding starts, and no first_index")
            block, size = (
                integer("shard_block", dealing.shard_block, 1),
                integer("dataset_size", dealing.dataset_size, 0),
            )
            state.share = Share(place.rank, place.size, block, size)
        if dealing.shuffled and dealing.needs_ids is None:
            reason = reason_to_know_ids(metric_list(self._metrics), self._session_options(), state.share is not None)
            dealing = replace(dealing, needs_ids=reason)
        if state.share is not None or option("loader") is not None:
            state.place = place
        state.dealing = replace(dealing, splitter=None)
        return state.dealing

    def _placed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """`inputs` without padding. A session of one rank can't tell their positions, so those become ids."""
        state, has_ids = self._state, inputs.get("id") is not None
        if not has_ids and (reason := self._dealing().needs_ids) is not None:
            raise Error(reason)
        if not (count := sample_count(inputs)):
            return inputs
        first, state.given = state.given, state.given + count
        if (share := state.share) is None:
            return inputs
        if state.given > share.padded and not _are_dummies(inputs, max(share.padded - first, 0)):
            raise Error(
                f"this rank has had {state.given} samples, but dealing {share.size} to {share.ranks} rank(s), "
                f"{share.block} at a time, gives it {share.padded} at most; {_RESET}, or correct dataset_size and "
                "shard_block",
                Status.BAD_COVERAGE,
            )
        if state.has_ids not in (None, has_ids):
            raise Error("some batches have an `id` and others have none; pass it in every batch, or in none")
        state.has_ids, positions = has_ids, share.positions(first, count)
        if len(positions) < count:
            inputs = some_samples(inputs, 0, len(positions))
        return inputs if has_ids else {**inputs, "id": positions}


def _are_dummies(inputs: dict[str, Any], first: int) -> bool:
    """Whether a mask of whole samples drops all of the batch's from `first` on."""
    mask = inputs.get("mask")
    if mask is None or isinstance(mask, Ragged):
        return False
    flags = as_array("mask", mask)
    return flags.ndim == 1 and not flags[first:].any()


def _is_second_pass(before: Coverage, now: Coverage) -> bool:
    return now.samples == before.samples and now.duplicates > before.duplicates


def _as_local(error: BaseException) -> Error:
    """The rank's own session calls it rank 0, whichever it is."""
    status, message = summarize(error)
    message = message.replace(_PAST_THE_END, f"{_RESET}, or {_PAST_THE_END}") if _RESET not in message else message
    return Error(message.removeprefix("rank 0: "), status)


# A pickle names the class by its module. It also names _State and the classes of its members, which therefore keep
# their modules and fields.
Metrics.__module__ = "ddpeval"
