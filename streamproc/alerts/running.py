"""An alert as it runs, and which earlier one it carries on from after an edit or a restart."""

import hashlib
import math
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from streamproc.alerts.facts import Camera
from streamproc.alerts.message import Destination
from streamproc.alerts.outbox import key_of
from streamproc.alerts.rule import Rule
from streamproc.alerts.when import AlertKeys
from streamproc.text import to_json

# Of a rule: hashes of its Kind of sink, its Destinations, its Streams, What it watches, and the Rest.
Signature = dict[str, str]
PARTS = "KDSWR"
# A rule carries on from an earlier one that agrees in these parts of its signature, tried in this order.
_EDITS = (PARTS, "KDSW", "KDWR", "KSWR", "KDW", "KSW", "KDS", "KD")


@dataclass(eq=False)
class Alert:
    """One sink's rule and destinations."""

    name: str
    keys: AlertKeys
    destinations: Sequence[Destination]
    former_identity: list[object]  # under which format 1 stored its announced states
    losses: Counter[str] = field(default_factory=Counter)  # the messages that were given up, by stream

    @property
    def takes_pictures(self) -> bool:
        return self.keys.picture and any(each.takes_pictures for each in self.destinations)


@dataclass(eq=False)
class Running:
    alert: Alert
    rule: Rule
    signature: Signature
    id: str = ""
    saved_at: float = -math.inf
    since: float = field(default_factory=time.time)

    @classmethod
    def start(cls, alert: Alert, served: Collection[str], cameras: dict[str, Camera]) -> "Running":
        keys = alert.keys
        rule = Rule(keys, served, cameras, any(each.for_people for each in alert.destinations))
        parts = (
            type(keys).__name__,
            sorted(map(key_of, alert.destinations)),
            sorted(rule.streams),
            rule.when.question("count"),
            [rule.when.model_dump(), keys.cooldown, keys.repeat, keys.resolved],
        )
        hashes = (hashlib.sha256(to_json(part)).hexdigest()[:16] for part in parts)
        return cls(alert, rule, dict(zip(PARTS, hashes, strict=True)))


def match(rules: Sequence[Running], earlier: dict[str, Signature], unchanged: Mapping[Alert, str]) -> None:
    """Give each rule the id of the earlier one that it is an edit of, or else a new one."""
    for rule in (rule for rule in rules if rule.alert in unchanged):
        del earlier[unchanged[rule.alert]]
        rule.id = unchanged[rule.alert]
    for parts in _EDITS:
        free = defaultdict(list)
        for id, signature in earlier.items():
            free[tuple(signature[part] for part in parts)].append(id)
        for rule in (rule for rule in rules if not rule.id):
            if ids := free[tuple(rule.signature[part] for part in parts)]:
                rule.id = ids.pop(0)
                del earlier[rule.id]
    for rule in rules:
        rule.id = rule.id or uuid.uuid4().hex
