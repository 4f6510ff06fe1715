"""A rule watches a condition, and says when each episode of it begins, goes on and ends.

An episode is pending until `for` has passed, is announced once, and ends when the condition is known to be
false. While the camera cannot see, it waits. docs/alerts.md has the table.
"""

import math
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from streamproc.alerts.conditions import Conditions
from streamproc.alerts.episodes import OUTAGE, Episode, Topic, continue_visits, elsewhere
from streamproc.alerts.facts import RETURN_SECONDS, Appearance, Camera, Place, Sighting, renamed
from streamproc.alerts.hours import is_within
from streamproc.alerts.message import Message
from streamproc.alerts.when import AlertKeys, RuleKeys, When, is_among, shows
from streamproc.events import Event, altered, event_from, picture_of, without_picture

STEADY_SECONDS = 10.0  # for which a camera must stay up to end an outage, or `for` if that is less
_SLACK = 1e-6

Cameras = Mapping[str, Camera]


class Rule:
    """It is about the `served` streams, and reads the others of `cameras` only for `while` and `unless`."""

    def __init__(
        self, keys: RuleKeys, served: Collection[str], cameras: Cameras, for_people: bool = False
    ) -> None:
        self.when, self._keys, self._cameras = keys.when or When(), keys, cameras
        self._alert = keys if isinstance(keys, AlertKeys) else AlertKeys.model_construct()
        self._kinds, self._for_people = self.when.kinds, for_people
        # Whether a subject is one visitor however many regions it is in. A record keeps each region's visits,
        # and a program with no `when` gets them all.
        self._joins_regions = keys is self._alert and not self.when.region and bool(keys.when or for_people)
        self._left: dict[tuple[str, int | None], Event] = {}  # of subjects that are still in another region
        self.streams = frozenset(name for name in served if is_among(name, self.when.stream))
        self.episodes: defaultdict[str, dict[Topic, Episode]] = defaultdict(dict)  # by stream
        self.changed = False  # whether an episode has begun, ended or been announced since this was reset
        self.silenced = False
        # For cooldowns: when each stream, kind, region and state was last announced, and with which event.
        self._told: dict[tuple[str, str, str | None, str | None], tuple[float, str]] = {}
        self._told_any = -math.inf
        self._others = Conditions(self.when, keys.forget, cameras)
        self._messages: list[Message] = []

    def hear(self, camera: Camera, event: Event) -> list[Message]:
        """Look at the facts, which have just taken this event."""
        if event.stream not in self.streams:
            return []
        if event.kind == "leave":
            self._tell_instant(camera, self._leaving(camera, event))
        elif event.kind == "cross":
            self._tell_instant(camera, event if self._wants_instant(camera, event) else None)
        elif event.kind == "enter":  # other visits may be ending only because the run is
            place, topic = camera.places.get(event.region), ("visit", event.region, event.track)
            if (earlier := self.episodes[event.stream].get(topic)) and earlier.event.id != event.id:
                self._end(camera, topic, "change")  # it has come back before the rule saw that it had gone
            if place and is_among(event.region, self.when.region) and not self.when.count:
                self._advance(camera, self._visits(camera, event.region, place), self._others.allow(camera))
        else:
            return self.look(camera)
        return self._take_messages()

    def look(self, camera: Camera) -> list[Message]:
        """Look at the facts of this camera, and return what is to be said."""
        if camera.info.name not in self.streams:
            return []
        episodes, others = self.episodes[camera.info.name], self._others.allow(camera)
        if camera.outage or OUTAGE in episodes:
            self._look_at_outage(camera, others)
        holding: dict[Topic, Sighting] = {}
        for region, place in camera.places.items():
            if place.shown and is_among(region, self.when.region):
                if place.followed:
                    holding |= self._visits(camera, region, place)
                elif self._wants(camera, place, place.shown.event):
                    holding["state", region, place.shown.event.state] = place.shown
        for topic, episode in list(episodes.items()):
            if topic != OUTAGE and (
                cause := self._why_over(camera, topic, episode, topic in holding, others)
            ):
                self._end(camera, topic, cause)
        self._advance(camera, holding, others)
        return self._take_messages()

    def join(self, camera: Camera) -> None:
        """The rule is new. If it only passes events on, it does not announce those that came before it."""
        if not (self.when.state or self.when.detected or self.when.count or self.when.seconds):
            self.look(camera)

    def may_use(self, event: Event) -> bool:
        """Whether this event's picture may come to be in a message."""
        if event.kind == "enter":  # its label may change
            return "enter" in self._kinds and is_among(event.region, self.when.region)
        ends = self._alert.resolved and event.kind == "change" and is_among(event.region, self.when.region)
        camera = self._cameras.get(event.stream)
        return ends or bool(camera and self.when.matches(event, camera.info))

    def is_announced(self, event: Event) -> bool:
        """Whether an episode of this change's state or of this visit has been announced, and goes on."""
        topic = ("visit", event.region, event.track) if event.track else ("state", event.region, event.state)
        episode = self.episodes[event.stream].get(topic)
        return episode is not None and episode.told_at is not None

    def has_visits(self) -> bool:
        return any(topic[0] == "visit" for episodes in self.episodes.values() for topic in episodes)

    def pending(self, stream: str) -> list[Event]:
        return [episode.event for episode in self.episodes[stream].values() if episode.told_at is None]

    def why_pending(self, camera: Camera, episode: Episode) -> str:
        """Why an episode has not been announced, in words."""
        if episode.held < self.when.seconds - _SLACK:
            return f"it has been seen for {episode.held:.0f} of {self.when.seconds:g} s"
        if self._is_told_elsewhere(camera, ("visit", episode.event.region, episode.event.track)):
            return "it has been announced in another region"
        return self._held_back(camera, episode.event) or "it cannot be seen just now"

    # What holds

    def _wants_instant(self, camera: Camera, event: Event) -> bool:
        return self.when.matches(event, camera.info) and (event.duration or 0.0) >= self.when.seconds

    def _leaving(self, camera: Camera, leave: Event) -> Event | None:
        """The `leave` to tell of. For joined regions it is the longest visit's, once the last has ended."""
        key = leave.stream, leave.track
        wanted = [leave if self._wants_instant(camera, leave) else None, self._left.pop(key, None)]
        longest = max(filter(None, wanted), key=lambda each: each.duration or 0.0, default=None)
        if longest and self._joins_regions and any(key[1] in p.subjects for p in camera.places.values()):
            self._left[key] = longest
            return None
        return None if leave.reason and self._for_people else longest  # with a reason, it has not really left

    def _wants(self, camera: Camera, place: Place, change: Event) -> bool:
        if "change" not in self._kinds or not shows(change, self.when, camera.info):
            return False
        if change.state is not None or place.settled:
            return True
        # It is unknown since the start or an outage, and may only need time to settle.
        return bool(self.when.state or place.cut_off)

    def _visits(self, camera: Camera, region: str | None, place: Place) -> dict[Topic, Sighting]:
        if "enter" not in self._kinds:
            return {}
        present = {
            track: each for track, each in place.subjects.items() if shows(each.event, self.when, camera.info)
        }
        if self.when.count:
            if len(present) < self.when.count or not place.shown:
                return {}
            return {("count", region, None): Sighting(present[max(present)].event, None, place.shown.step)}
        if camera.is_returning(place):
            present = continue_visits(self.episodes[camera.info.name], place, present)
        return {("visit", region, track): subject for track, subject in present.items()}

    def _why_over(
        self, camera: Camera, topic: Topic, episode: Episode, holds: bool, others: bool | None
    ) -> str:
        """Why the episode has ended, or nothing if it goes on or waits."""
        place, when = camera.places.get(topic[1]), self.when
        if not (place and is_among(topic[1], when.region) and shows(episode.event, when, camera.info)):
            return "edit"
        kind = "change" if topic[0] == "state" else "enter"
        if kind not in self._kinds or (topic[0] == "count") != bool(self.when.count):
            return "edit"
        if others is False:
            return "condition"
        if not place.shown:
            return ""
        if topic[0] == "state" and not camera.info.live and place.shown.event.source != episode.event.source:
            return "change"  # it was in a folder's previous file
        if holds:
            return "hours" if episode.told_at is not None and not self._in_hours(camera) else ""
        if place.followed != (topic[0] != "state"):
            return "edit"
        if topic[0] == "visit" and topic[2] in place.subjects:
            return ""  # it has another label for now, but is still the same visit
        if place.followed:
            if place.shown.step:
                episode.missing, self.changed = episode.missing + place.shown.step, True
            may_return = camera.is_returning(place, episode.missing) and episode.event.timestamp < place.since
            return "" if may_return else "change"
        if place.shown.event.state is not None:
            return "change"
        return "unknown" if place.hidden > self._keys.forget else ""

    def _in_hours(self, camera: Camera) -> bool:
        when = self.when
        return not (when.between or when.days) or is_within(camera.timestamp, when.between, when.days)

    # What is said

    def _look_at_outage(self, camera: Camera, others: bool | None) -> None:
        episodes, seconds = self.episodes[camera.info.name], self.when.seconds
        if camera.outage:
            if self._kinds & {"offline", "online"}:
                self._advance(
                    camera,
                    {OUTAGE: Sighting(camera.outage, None, camera.down, camera.down)},
                    bool(others) or None,
                )
            return
        episode = episodes[OUTAGE]
        if camera.down:  # it has just come back, and may have come due since the last tick
            self._advance(camera, {OUTAGE: Sighting(episode.event, None, camera.down)}, bool(others) or None)
        if not (back := camera.back) or abs(camera.timestamp - back.timestamp) < min(seconds, STEADY_SECONDS):
            return  # a camera that keeps dropping out is having one outage
        if "online" not in self._kinds:
            self._end(camera, OUTAGE, "change")
            return
        del episodes[OUTAGE]
        self.changed, lasted = True, max(0.0, back.timestamp - episode.event.timestamp)
        if "offline" in self._kinds:
            due = episode.told_at is not None and not self.silenced
        else:
            due = episode.held >= seconds - _SLACK and bool(others) and not self._held_back(camera, back)
        if due:
            exact = back.duration is not None and abs(back.duration - lasted) < 1
            self._tell(camera, back if exact else replace(back, duration=round(lasted, 6)), lasted)

    def _advance(self, camera: Camera, holding: Mapping[Topic, Sighting], others: bool | None) -> None:
        episodes = self.episodes[camera.info.name]
        for topic, sighting in holding.items() if others else ():
            if (episode := episodes.get(topic)) is None:
                episode = episodes[topic] = Episode(sighting.event)
                self.changed = True
                if self.when.only_while or self.when.unless:
                    episode.began = camera.now
                else:  # a rule that is new, or whose hours have just ended, counts what was already seen
                    episode.held = sighting.seen
            else:
                episode.held += min(sighting.step, abs(camera.now - episode.began))
            episode.seen_at = camera.timestamp
            if episode.missing:
                episode.missing, self.changed = 0.0, True
            if topic[0] == "visit" and episode.appearance != (appearance := sighting.appearance):
                episode.appearance, self.changed = appearance, True
            if episode.told_at is None:
                if topic[0] == "visit":  # its label may have changed
                    episode.event = sighting.event
                elif not picture_of(episode.event) and (picture := picture_of(sighting.event)):
                    episode.event = picture.on(episode.event)  # its own was lost in a restart
                if self._is_due(camera, topic, episode):
                    self._announce(camera, topic, episode)
            elif self._alert.repeat and not self.silenced and self._in_hours(camera):
                if abs(camera.now - episode.told_at) < self._alert.repeat - _SLACK:
                    continue
                episode.told_at, self.changed = camera.now, True
                self._say(
                    "reminder", replace(episode.event, id=_new_id(episode.event, camera.now)), episode.held
                )

    def _is_due(self, camera: Camera, topic: Topic, episode: Episode) -> bool:
        seconds = self.when.seconds
        if topic == OUTAGE and "offline" not in self._kinds:
            return False
        if topic[0] == "state" and topic[2] is None and not camera.places[topic[1]].settled:
            seconds = max(seconds, camera.info.settling) if seconds else RETURN_SECONDS + camera.info.settling
            if camera.places[topic[1]].watched < camera.info.settling:
                return False
        if episode.held < seconds - _SLACK or self._held_back(camera, episode.event):
            return False
        return topic == OUTAGE or not (
            self._is_told_elsewhere(camera, topic) or self._others.are_settling(camera)
        )

    def _is_told_elsewhere(self, camera: Camera, topic: Topic) -> bool:
        others = (
            elsewhere(self.episodes[camera.info.name], topic, camera.places) if self._joins_regions else ()
        )
        return any(each.told_at is not None for each in others)

    def _held_back(self, camera: Camera, event: Event) -> str:
        """Why it may not be announced just now, or nothing."""
        if self.silenced:
            return "alerts are silenced"
        if not self._in_hours(camera):
            return "it is outside the rule's hours or days"
        last = self._told.get(_cooldown_key(event), (-math.inf, ""))[0]
        if abs(camera.now - last) < self._keys.cooldown - _SLACK:
            return "it is within `cooldown`"
        if abs(camera.now - self._told_any) < self._alert.min_interval - _SLACK:
            return "it is within `min_interval`"
        return ""

    def _announce(self, camera: Camera, topic: Topic, episode: Episode) -> None:
        if topic[0] == "state" and topic[2] is None:  # "unknown" must not stay the last word on a state
            for other in [
                each for each in self.episodes[camera.info.name] if each[:2] == topic[:2] and each[2]
            ]:
                self._end(camera, other, "unknown")
        episode.told_at = camera.now
        self._tell(camera, episode.event, episode.held)
        episode.event = without_picture(episode.event)

    def _tell_instant(self, camera: Camera, event: Event | None) -> None:
        if event and self._others.allow(camera) and not self._held_back(camera, event):
            self._tell(camera, event, event.duration or 0.0)

    def _tell(self, camera: Camera, event: Event, lasted: float) -> None:
        key = _cooldown_key(event)
        again = key in self._told and self._told[key][1] == event.id  # a receiver would take it for a copy
        self._told[key], self._told_any, self.changed = (camera.now, event.id), camera.now, True
        self._say("firing", altered(event, id=_new_id(event, camera.now)) if again else event, lasted)

    def _end(self, camera: Camera, topic: Topic, cause: str) -> None:
        episode, self.changed = self.episodes[camera.info.name].pop(topic), True
        if self._joins_regions and episode.told_at is not None and cause in ("change", "edit"):
            for heir in elsewhere(self.episodes[camera.info.name], topic, camera.places)[:1]:
                heir.told_at, heir.held, heir.event = (
                    episode.told_at,
                    episode.held,
                    without_picture(heir.event),
                )
                return  # the subject is still in another region
        if self._alert.resolved and episode.told_at is not None and cause != "edit" and not self.silenced:
            place, event = camera.places.get(topic[1]), episode.event
            if topic == OUTAGE and camera.back:
                event = camera.back
            elif topic[0] == "state" and place and place.shown and place.shown.event.state != event.state:
                event = place.shown.event
            event = altered(event, id=_new_id(episode.event, "resolved", episode.told_at))
            self._say("resolved", event, episode.held, began=episode.event, cause=cause)

    def _say(self, alert: str, event: Event, lasted: float, **more: Any) -> None:
        self._messages.append(Message(alert, event, lasted, self.when.seconds, self.when.count, **more))

    def _take_messages(self) -> list[Message]:
        messages, self._messages = self._messages, []
        return messages

    # What is stored

    def dump(self) -> dict[str, Any]:
        """Its state, as plain values. It leaves out files, which are read from their start at each run."""
        kept = {n for n in self.streams if n not in self._cameras or self._cameras[n].info.live}
        return {
            "episodes": [
                [topic, e.event.to_dict(), e.held, e.told_at, e.appearance, e.missing, e.seen_at]
                for stream in kept
                for topic, e in self.episodes.get(stream, {}).items()
            ],
            "told": [[key, *last] for key, last in self._told.items() if key[0] in kept],
        }

    def load(self, stored: Mapping[str, Any]) -> None:
        """Carry on from a `dump`, which may be that of the rule before an edit."""
        numbers: dict[int, int] = {}  # for the stored subjects. No subject of this run has a negative one
        for (what, region, which), fields, held, told_at, *seen in stored["episodes"]:
            if (event := event_from(fields)).stream in self.streams:
                episode = Episode(event, held, told_at)
                episode.missing, episode.seen_at = seen[1:] or (0.0, event.timestamp)
                if what == "visit":
                    which = numbers.setdefault(which, -1 - len(numbers))
                    # An earlier release did not store where a subject rests, so that may be anywhere.
                    anywhere = event.state, event.detected, (0, 0, 1, 1)
                    episode.appearance = Appearance(*(seen[0] if seen else anywhere))
                self.episodes[event.stream][what, region, which] = episode
        self._told = {tuple(key): (at, id) for key, at, id in stored["told"]}
        self._told_any = max((at for at, _ in self._told.values()), default=-math.inf)

    def rename_state(self, stream: str, region: str | None, old: str, new: str) -> None:
        episodes, self.changed = self.episodes[stream], True
        for episode in (each for topic, each in episodes.items() if topic[1] == region):
            episode.event = renamed(episode.event, old, new)
        if ("state", region, old) in episodes:
            episodes["state", region, new] = episodes.pop(("state", region, old))
        for key in [key for key in self._told if (key[0], *key[2:]) == (stream, region, old)]:
            self._told[stream, key[1], region, new] = self._told.pop(key)

    def rename_place(self, old: tuple[str, str | None], new: tuple[str, str | None]) -> None:
        """A stream's region or line has a new name, or with None the stream has."""

        def moved(part: str | None) -> str | None:
            return new[1] if part == old[1] else part

        episodes = self.episodes.pop(old[0], {})
        for episode in episodes.values():
            episode.event = altered(episode.event, stream=new[0], region=moved(episode.event.region))
        self.episodes[new[0]] = {(what, moved(at), which): e for (what, at, which), e in episodes.items()}
        for key in [key for key in self._told if key[0] == old[0]]:
            self._told[new[0], key[1], moved(key[2]), key[3]] = self._told.pop(key)

    def take_over(self, old: "Rule") -> None:
        """Carry on from the rule that an update has replaced."""
        self._told, self._told_any, self._left, self.changed = old._told, old._told_any, old._left, True
        self.episodes.update((name, old.episodes[name]) for name in self.streams & old.episodes.keys())


def _cooldown_key(event: Event) -> tuple[str, str, str | None, str | None]:
    if event.kind == "cross":
        return event.stream, f"cross {event.direction}", event.line, event.state
    return event.stream, event.kind, event.region, event.state


def _new_id(event: Event, *parts: object) -> str:
    return uuid.uuid5(uuid.NAMESPACE_OID, repr([event.id, *parts])).hex
