"""What is sent, where it goes, and how sending can fail."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from streamproc.events import Event, event_from

_STORED = ("alert", "lasted", "waited", "count", "cause", "previous_name", "made")


@dataclass(frozen=True)
class Message:
    alert: str  # firing, reminder, resolved or test
    event: Event  # for `resolved`, the one that ended the episode if there is one. Its id is the message's
    lasted: float = 0.0  # the seconds for which the condition was seen to hold
    waited: float = 0.0  # the rule's `for`
    count: int | None = None  # the rule's `count`
    began: Event | None = None  # for `resolved`: the event that began the episode
    # For `resolved`, why: a "change"; "unknown" for longer than `forget`; the end of the rule's "hours"; or
    # a "condition" of `while` or `unless`.
    cause: str | None = None
    previous_name: str | None = None  # the display name of the event's `previous`
    # The outbox fills in the rest.
    made: float = 0.0  # the Unix time at which it should have been sent
    late: float = 0.0  # the seconds since then, if that is long enough to matter
    earlier: tuple["Message", ...] = ()  # the rest of a backlog, oldest first, which this one stands for
    picture: bytes | None = None  # a JPEG

    def to_dict(self) -> dict[str, Any]:
        """Its JSON, without the picture."""
        return (
            self.event.to_dict()
            | {"alert": self.alert}
            | ({"late": round(self.late, 1)} if self.late else {})
        )

    def dump(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in _STORED}
        return kept | {"event": self.event.to_dict(), "began": self.began and self.began.to_dict()}

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> "Message":
        events = {name: stored[name] and event_from(stored[name]) for name in ("event", "began")}
        return cls(**{**stored, **events})


class Outcome(Enum):
    NOT_TAKEN = "not taken"  # it surely did not arrive, and may be taken later
    UNCERTAIN = "uncertain"  # it may have arrived
    TOO_LARGE = "too large"  # it was refused because of its picture
    REFUSED = "refused"  # trying again would not help, until the settings change


class Undelivered(Exception):
    """Its message names the cause, and holds no secret."""

    def __init__(self, cause: str, outcome: Outcome = Outcome.NOT_TAKEN, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.outcome, self.retry_after = outcome, retry_after


class Destination:
    """One place that messages go to. It succeeds or fails by itself."""

    name: str  # for people. It holds no secret
    address: str  # tells it from others, across restarts. It may hold a secret, so only its hash is stored
    most_copies: float = 2  # attempts that may have arrived; infinite if the receiver can tell copies apart
    for_people = False  # whether a picture is sized for a phone, and a backlog is summed up in one message
    takes_pictures = True
    # Kept by `deliver`: how many sizes of picture it has refused, and the monotonic time of the last refusal.
    sizes_refused, refused_at = 0, 0.0

    def send(self, message: Message) -> None:
        """Deliver one message, or raise Undelivered. It is called on one thread at a time."""
        raise NotImplementedError
