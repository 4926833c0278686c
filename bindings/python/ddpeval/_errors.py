from __future__ import annotations

import enum


class OpenEnum(enum.IntEnum):
    """Numbers of the C header, to which a later library may add."""

    @classmethod
    def _missing_(cls, value: object) -> OpenEnum | None:
        if not isinstance(value, int):
            return None
        unknown = int.__new__(cls, value)
        unknown._name_, unknown._value_ = "UNKNOWN", value
        return unknown

    def __reduce_ex__(self, protocol: object) -> tuple[type[OpenEnum], tuple[int]]:
        """By its number. Some versions of Python go by the name, which an unknown one lacks."""
        return type(self), (self.value,)


class Status(OpenEnum):
    """The kind of an `Error`."""

    BAD_INPUT = 1
    DISAGREEMENT = 2
    BAD_COVERAGE = 3
    ABANDONED = 4
    PEER_LOST = 5
    TIMED_OUT = 6
    CANCELLED = 7
    LIMIT_EXCEEDED = 8
    CALLBACK_FAILED = 9
    UNAVAILABLE = 10
    INTERNAL = 11


class Error(Exception):
    """A failed call.

    `rank` is the rank at fault, if there is a single one. A `poisoned` communicator can only be closed.
    """

    def __init__(
        self, message: str, status: int = Status.BAD_INPUT, rank: int | None = None, poisoned: bool = False
    ) -> None:
        super().__init__(message)
        self.status = Status(status)
        self.rank = rank
        self.poisoned = poisoned


Error.__module__ = "ddpeval"


# A rank whose arguments fail in Python tells the others through a callback's message that begins so.
REFUSED = "its arguments were refused: "


def from_library(message: str, status: int, rank: int | None, poisoned: bool) -> Error:
    if status == Status.CALLBACK_FAILED and REFUSED in message:
        message, status = f"rank {rank}: {message.partition(REFUSED)[2]}", Status.BAD_INPUT
    return Error(message, status, rank, poisoned)


def summarize(exception: BaseException) -> tuple[Status, str]:
    """What the other ranks are told about an exception on this one, as text that C can hold."""
    if isinstance(exception, Error):
        status, message = exception.status, str(exception)
    else:
        status, message = Status.CALLBACK_FAILED, f"{type(exception).__name__}: {exception}".removesuffix(": ")
    return status, message.replace("\0", "\\0").encode(errors="backslashreplace").decode()
