"""Refuses a rule that could never hold, and finds the regions that its conditions mean."""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations, product

from streamproc.alerts.when import Condition, When, is_among
from streamproc.analysis.stream_info import States, StreamInfo
from streamproc.errors import ConfigError, suggest
from streamproc.models.labels.coco import GROUPS
from streamproc.text import UNKNOWN

_MOST_LISTED = 12

Streams = Mapping[str, StreamInfo]


def check_rule(sink: str, when: When, served: Collection[str], streams: Streams) -> list[str]:
    """Raise ConfigError for a rule that could never hold. Return warnings of classes that are not taught yet.

    The rule is about the `served` streams, and its conditions may name any of `streams`.
    """
    try:
        return [f"{sink}: {warning}" for warning in _check(when, served, streams)]
    except ConfigError as error:
        raise ConfigError("\n".join(f"{sink}: {line}" for line in str(error).splitlines())) from None


def place_of(condition: Condition, own: str, streams: Streams, key: str = "while") -> tuple[str, str | None]:
    """The stream and the region that a condition means, in a rule about the stream `own`."""
    name, region = condition.stream, condition.region
    _refuse_absent(key, "stream", name and [name], streams)
    if name is None:
        homes = [each for each, info in streams.items() if region in info.regions]
        name = own if own in homes or region is None or not homes else homes[0]
        if name != own and len(homes) > 1:
            raise ConfigError(
                f"`{key}` names the region {region!r}, which several streams have: add `stream`"
            )
    regions = streams[name].regions
    _refuse_absent(key, "region", region and [region], filter(None, regions))
    if region is None and len(regions) > 1:
        raise ConfigError(f"`{key}` needs a `region`, since {name} has several")
    return name, region or regions[0]


def _check(when: When, served: Collection[str], streams: Streams) -> Iterator[str]:
    _refuse_absent("when", "stream", when.stream, served)
    chosen = [streams[name] for name in served if is_among(name, when.stream)]
    _refuse_absent("when", "region", when.region, (r for info in chosen for r in info.regions if r))
    places = [(info, r) for info in chosen for r in info.regions if is_among(r, when.region)]
    followed = [(info, region) for info, region in places if region in info.followed]
    if when.kinds <= {"enter", "leave"}:
        _refuse_count("when", when.count, followed)
    if when.names_crossings and not any(info.lines for info in chosen):
        raise ConfigError("`when` is about crossings, but there is no line: add `lines`")
    _refuse_absent("when", "line", when.line, (line for info in chosen for line in info.lines))
    if when.kinds == {"change"} and len(followed) == len(places):
        raise ConfigError("a followed region has no `change` events: use `kind: enter` or `kind: leave`")
    seen = [info.states[region] for info, region in places if when.kinds & _kinds_in(info, region)]
    for info in chosen if "cross" in when.kinds else ():
        if any(is_among(line, when.line) for line in info.lines):
            seen.append(info.states.get(None) or States(None, detected=None))
    yield from _check_labels("when", when, seen)
    for info in chosen if when.only_while or when.unless else ():
        found: dict[str, list[tuple[tuple[str, str | None], set[str]]]] = {"while": [], "unless": []}
        for key, conditions in (("while", when.only_while), ("unless", when.unless)):
            for condition in conditions or ():
                name, region = place = place_of(condition, info.name, streams, key)
                yield from _check_labels(key, condition, [streams[name].states[region]])
                is_followed = region in streams[name].followed
                if condition.count:
                    _refuse_count(key, condition.count, [(streams[name], region)] if is_followed else [])
                if not is_followed:
                    found[key].append((place, set(condition.state or ())))
        if len(places) == 1 and when.state and not (followed or (info.lines and "cross" in when.kinds)):
            found["while"].append(((info.name, places[0][1]), set(when.state)))
        _refuse_contradictions(found["while"], found["unless"])


def _refuse_contradictions(
    needed: list[tuple[tuple[str, str | None], set[str]]],
    ruled_out: list[tuple[tuple[str, str | None], set[str]]],
) -> None:
    for (place, states), (other, more) in combinations(needed, 2):
        if place == other and not states & more:
            raise ConfigError(
                f"this rule can never hold: {place[1] or place[0]} cannot be "
                f"{' or '.join(sorted(more))} while it is {' or '.join(sorted(states))}"
            )
    for (place, states), (other, barred) in product(needed, ruled_out):
        if place == other and states <= barred:
            raise ConfigError(
                f"this rule can never hold: it needs {place[1] or place[0]} to be "
                f"{' or '.join(sorted(states))}, which `unless` rules out"
            )


def _refuse_count(key: str, count: int | None, followed: list[tuple[StreamInfo, str | None]]) -> None:
    if not followed:
        raise ConfigError(f"`{key}` is about subjects, but nothing is followed there: add `follow`")
    if count and count > (most := max(info.states[region].most_subjects for info, region in followed)):
        raise ConfigError(f"`{key}` asks for {count} subjects, but `follow` has `max_subjects: {most}`")


def _kinds_in(info: StreamInfo, region: str | None) -> set[str]:
    return {"enter", "leave"} if region in info.followed else {"change"}


def _check_labels(key: str, keys: When | Condition, places: list[States]) -> list[str]:
    detected = [label for each in places for label in each.detected or ()]
    if keys.detected and all(each.detected is not None for each in places):
        if not detected:
            raise ConfigError(f"`{key}` has `detected`, but no detector looks there: use `follow: [person]`")
        _refuse_absent(key, "detected label", keys.detected, _with_groups(detected))
    if not (wanted := keys.state) or not places or any(each.labels is None for each in places):
        return []
    if not (labels := [label for each in places for label in each.labels or ()]):
        raise ConfigError(f"`{key}` names a state, but the pipeline has `state: false`")
    known = [*_with_groups(labels), UNKNOWN]
    mistakes = _absent(key, "state", wanted, known)
    if mistakes and not any(each.taught for each in places):
        if misplaced := [name for name in wanted if name not in known and name in _with_groups(detected)]:
            name = misplaced[0]
            raise ConfigError(f"{name!r} is the detector's label, and not a state: use `detected: {name}`")
        raise ConfigError("\n".join(mistakes))
    warnings = [f"{mistake}. It will match once that class is taught" for mistake in mistakes]
    for group in {*wanted} & {*known} - {*labels, UNKNOWN} if {*labels} - {*detected} else ():
        members = ", ".join(dict.fromkeys(label for label in labels if label in GROUPS[group]))
        warnings.append(f"`{key}` names {group!r}, which among the classifier's labels is only {members}")
    return warnings


def _with_groups(labels: list[str]) -> list[str]:
    return [*labels, *(name for name, members in GROUPS.items() if not {*members}.isdisjoint(labels))]


def _refuse_absent(
    key: str, what: str, wanted: Collection[str] | None, known: Iterator[str] | Collection[str]
) -> None:
    if wanted and (mistakes := _absent(key, what, wanted, list(known))):
        raise ConfigError(mistakes[0])


def _absent(key: str, what: str, wanted: Collection[str], known: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(known))
    listing = f" (there is {', '.join(map(repr, names)) or 'none'})" if len(names) <= _MOST_LISTED else ""
    return [
        f"`{key}` names the {what} {name!r}, which does not exist{suggest(name, names) or listing}"
        for name in wanted
        if name not in names
    ]
