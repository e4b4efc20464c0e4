import enum
from dataclasses import dataclass
from typing import NamedTuple

from postern.v1 import decider_pb2 as pb


class Reason(enum.IntEnum):
    """Picks a denial's HTTP status."""

    FORBIDDEN = pb.REASON_FORBIDDEN  # 403: kubectl drain gives up
    INVALID = pb.REASON_INVALID  # 422: the object is wrong
    RETRY_LATER = pb.REASON_RETRY_LATER  # 429: kubectl drain waits


class Violation(NamedTuple):
    """One field's fault. Value.violation fills in the field."""

    field: str
    message: str


@dataclass(frozen=True, slots=True)
class Allowed:
    pass


@dataclass(frozen=True, slots=True)
class Denied:
    message: str
    violations: tuple[Violation, ...]
    reason: Reason | None


@dataclass(frozen=True, slots=True)
class Failed:
    message: str


Result = Allowed | Denied | Failed


def allow() -> Result:
    """Lets the request pass, with the edits made to its object."""
    return Allowed()


def deny(message: str, *violations: Violation, reason: Reason | None = None) -> Result:
    """Refuses the request. Without a reason, an eviction is RETRY_LATER and anything else is FORBIDDEN."""
    return Denied(message, violations, reason)


def fail(message: str) -> Result:
    """Says that no decision could be made: the Decider's failurePolicy says what follows."""
    return Failed(message)
