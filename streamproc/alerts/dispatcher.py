"""Runs a pipeline's alerts: it keeps the facts, has each rule look at them, and posts what they say."""

import json
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from streamproc.alerts import announced
from streamproc.alerts.facts import Camera
from streamproc.alerts.message import Message
from streamproc.alerts.outbox import Outbox, key_of
from streamproc.alerts.running import PARTS, Alert, Running, Signature, match
from streamproc.alerts.store import Owner, Store, skipping_damage
from streamproc.alerts.when import AlertKeys, RetriedKeys
from streamproc.analysis.spec import Identity
from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, EventPicture, Result, picture_of, without_picture
from streamproc.host import cache_folder
from streamproc.text import to_json

SAVE_SECONDS, SAVE_SHARE = 1.0, 0.02  # `kill -9` loses a second of a wait, or this share if that is more
_RESAVE_SECONDS = 60.0  # it loses this much of the length of an announced episode

_SAVE_RULE = """INSERT INTO rules VALUES (?, ?, ?)
ON CONFLICT (id) DO UPDATE SET signature = excluded.signature, state = excluded.state"""


class Dispatcher:
    """One thread feeds it. Asking how it stands, and silencing it, are safe on any thread."""

    def __init__(self, next_picture: Callable[[str], EventPicture | None] = lambda stream: None) -> None:
        """`next_picture` waits for a stream's next frame."""
        self._next_picture, self._store = next_picture, Store()
        self._outbox = Outbox(self._store)
        self._cameras: dict[str, Camera] = {}
        self._running: dict[Alert, Running] = {}
        self._by_stream: dict[str, list[Running]] = {}
        self._unsaved: set[Running] = set()  # the store has failed to take these
        self._opened = self._closed = False
        self._silent_until = self._save_at = self._resave_at = 0.0
        self._lock = threading.Condition()
        self._put_off: list[Callable[[], None]] | None = None  # the facts that arrive during a pause
        self._pausing = threading.Lock()

    def configure(
        self,
        alerts: Mapping[Alert, Collection[str]],
        streams: Mapping[str, StreamInfo],
        identity: Identity | None,
    ) -> None:
        """These are all the alerts, each with its streams. With no `identity`, nothing is stored."""
        with self._lock:
            for name, info in streams.items():
                self._cameras.setdefault(name, Camera(info))
            before, stored = list(self._running.values()), self._open(alerts, streams, identity)
            now = [Running.start(alert, served, self._cameras) for alert, served in alerts.items()]
            earlier = {id: row[0] for id, row in stored.items()} | {
                each.id: each.signature for each in before
            }
            match(now, earlier, {each.alert: each.id for each in before})
            old, files = {each.id: each for each in before}, []
            for each in now:
                if each.id in old:
                    each.rule.take_over(old[each.id].rule)
                elif each.id in stored:
                    with skipping_damage():
                        each.rule.load(json.loads(stored[each.id][1]))
                elif identity:
                    for info in (streams[name] for name in each.rule.streams if streams[name].live):
                        former = each.alert.former_identity
                        files.append(
                            announced.take_over(each.rule, cache_folder() / "announced", former, info)
                        )
                if each.id not in old:
                    for name in each.rule.streams:
                        each.rule.join(self._cameras[name])
                if each.alert not in self._running:
                    keys = each.alert.keys
                    retry_for = keys.retry_for if isinstance(keys, RetriedKeys) else math.inf
                    self._outbox.address(each.id, each.alert.destinations, retry_for, each.alert.losses)
                each.rule.changed = True
            self._running, self._by_stream = {each.alert: each for each in now}, defaultdict(list)
            for each in now:
                for name in each.rule.streams:
                    self._by_stream[name].append(each)
            for id in {*self._outbox.rules()} - {each.id for each in now}:
                self._outbox.address(id, (), 0.0, Counter())
            self._apply_silence()
            # They are stored in their order, which tells similar rules apart after an edit.
            if self._commit(now, (), [("DELETE FROM rules",)]):
                for file in filter(None, files):
                    with suppress(OSError):
                        file.unlink()
            self._lock.notify_all()

    def describe_stream(self, info: StreamInfo) -> None:
        with self._lock:
            if self._put_off is not None:
                self._put_off.append(lambda: self.describe_stream(info))
                return
            camera = self._cameras.setdefault(info.name, Camera(info))
            camera.describe(info)
            for event in info.standing:  # there are some only if an update has added the first alert
                camera.hear(event)
            for each in self._by_stream.get(info.name, ()) if info.standing else ():
                each.rule.join(camera)

    def remove_stream(self, name: str) -> None:
        with self._lock:
            self._cameras.pop(name, None)

    def hear(self, event: Event) -> None:
        rules = self._by_stream.get(event.stream, ())
        if any(each.alert.takes_pictures and each.rule.may_use(event) for each in rules):
            event.jpeg()  # the facts keep the event, which must not hold a frame
        else:
            event = without_picture(event)
        self._look(event.stream, lambda camera: camera.hear(event), event)

    def wait_for_room(self, stream: str, stopping: Callable[[], bool]) -> None:
        """Hold a file back while a destination that works has many of its messages waiting."""
        if (camera := self._cameras.get(stream)) and not camera.info.live:
            for each in self._by_stream.get(stream, ()):
                self._outbox.wait_for_room(each.id, stopping)

    def see(self, results: Sequence[Result]) -> None:
        self._look(results[0].stream, lambda camera: camera.see(results))

    def tick(self) -> None:
        """Call it every half second."""
        with self._lock:
            if 0 < self._silent_until <= time.time():
                self.silence(0)
        for name in [name for name, camera in self._cameras.items() if camera.outage]:
            self._look(name, lambda camera: camera.tick(time.time()))
        if time.monotonic() >= self._save_at:
            self._save_waits(SAVE_SHARE)

    def close(self, stopping: Callable[[], bool]) -> None:
        self._resave_at = 0.0
        self._save_waits(0.0)
        self._outbox.close(stopping)
        self._store.close()
        with self._lock:
            self._closed = True
            self._lock.notify_all()

    def wait_until_done(self, alert: Alert) -> None:
        """Return once the alert's destinations may be closed: it has been replaced, or the run is over."""
        with self._lock:
            self._lock.wait_for(lambda: self._closed or alert not in self._running)
        for destination in alert.destinations:
            self._outbox.wait_until_sent(destination)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No rule looks at a new fact until afterwards, so that several changes count as one."""
        with self._pausing:
            with self._lock:
                self._put_off = []
            try:
                yield
            finally:
                with self._lock:
                    put_off, self._put_off = self._put_off, None
                    for call in put_off:
                        call()

    def rename_state(self, places: Iterable[tuple[str, str | None]], old: str, new: str) -> None:
        """A class of these streams' regions has a new name. Its episodes and cooldowns go on under that."""
        with self._lock:
            for stream, region in places:
                if camera := self._cameras.get(stream):
                    camera.rename_state(region, old, new)
                for each in self._by_stream.get(stream, ()):
                    each.rule.rename_state(stream, region, old, new)

    @contextmanager
    def renaming(self, old: tuple[str, str | None], new: tuple[str, str | None]) -> Iterator[None]:
        """The block renames a stream's region or line, or with None the stream. Its episodes go on."""

        def move(old: tuple[str, str | None], new: tuple[str, str | None]) -> None:
            with self._lock:
                if old[1] and new[1] and (camera := self._cameras.get(old[0])):
                    camera.rename_region(old[1], new[1])
                for each in self._running.values():
                    each.rule.rename_place(old, new)

        with self.paused():
            move(old, new)
            try:
                yield
            except BaseException:
                move(new, old)
                raise

    def silence(self, seconds: float) -> None:
        """Announce nothing for this long, which may be infinite. 0 ends a silence. It outlasts a restart."""
        with self._lock:
            self._silent_until = time.time() + seconds if seconds else 0.0
            self._store.write(
                [("DELETE FROM silence",), ("INSERT INTO silence VALUES (?)", self._silent_until)]
            )
            self._apply_silence()

    @property
    def silent_until(self) -> float | None:
        """The Unix time at which a silence ends, which may be infinite, or None while there is none."""
        return self._silent_until if self._silent_until > time.time() else None

    def describe_silence(self) -> dict[str, Any]:
        """Its JSON, in which `until` is None for a silence with no end too."""
        until = self.silent_until
        return {"silenced": until is not None, "until": None if until == math.inf else until}

    @property
    def trouble(self) -> str | None:
        return self._store.trouble

    def trouble_of(self, alert: Alert) -> str | None:
        channels = self._outbox.channels(each.id) if (each := self._running.get(alert)) else []
        named = len(channels) > 1
        causes = [f"{c.destination.name}: {c.trouble}" if named else c.trouble for c in channels if c.trouble]
        return "; ".join(causes) or None

    def rules(self, streams: Collection[str]) -> list[dict[str, Any]]:
        """How each rule about these streams stands, as `/state` gives it."""
        with self._lock:
            return [
                self._described(each, streams)
                for each in self._running.values()
                if each.rule.streams & {*streams}
            ]

    def standing(self, keys: AlertKeys) -> dict[str, Any] | None:
        """How the rule with these keys stands, if it is running."""
        with self._lock:
            found = (each for alert, each in self._running.items() if alert.keys == keys)
            return next((self._described(each, self._cameras) for each in found), None)

    def _open(
        self, alerts: Iterable[Alert], streams: Mapping[str, StreamInfo], identity: Identity | None
    ) -> dict[str, tuple[Signature, str]]:
        """Open the store once a stream is live. The first time, returns the rules in it with their states."""
        if not (identity and any(info.live for info in streams.values())):
            return {}
        destinations = [key_of(each) for alert in alerts for each in alert.destinations]
        owner = Owner(identity.file, identity.question, list(identity.cameras), sorted(set(destinations)))
        if not self._store.open(owner) or self._opened:
            return {}
        self._opened, stored = True, {}
        for id, signature, state in self._store.read("SELECT id, signature, state FROM rules ORDER BY rowid"):
            with skipping_damage():
                stored[id] = {part: json.loads(signature)[part] for part in PARTS}, state
        self._silent_until = max(
            [self._silent_until, *(row[0] for row in self._store.read("SELECT * FROM silence"))]
        )
        self._outbox.load()
        return stored

    def _look(self, stream: str, learn: Callable[[Camera], None], event: Event | None = None) -> None:
        with self._lock:
            if self._put_off is not None:
                self._put_off.append(lambda: self._look(stream, learn, event))
                return
            if not (camera := self._cameras.get(stream)):
                return
            learn(camera)
            rules, posts = self._by_stream.get(stream, ()), []
            for each in rules:
                for message in each.rule.hear(camera, event) if event else each.rule.look(camera):
                    picture = self._picture(each, camera, message) if each.alert.takes_pictures else None
                    message = replace(
                        message,
                        event=without_picture(message.event),
                        made=time.time(),
                        picture=picture,
                        previous_name=camera.names.get(message.event.previous),
                    )
                    posts.append((each.id, message, camera.info.live))
            camera.looked()
            self._commit(rules if camera.info.live else (), posts, [])

    def _picture(self, running: Running, camera: Camera, message: Message) -> bytes | None:
        """What began before its rule was added has no picture, so it gets one of the present."""
        event = message.event
        goes_on = message.alert == "firing" and event.kind in ("change", "enter") and camera.info.live
        if picture_of(event) or not (goes_on and event.timestamp < running.since):
            return event.jpeg()
        return picture.jpeg() if (picture := self._next_picture(event.stream)) else None

    def _save_waits(self, share: float) -> None:
        with self._lock:
            self._save_at = (now := time.monotonic()) + SAVE_SECONDS
            if resaves := now >= self._resave_at:
                self._resave_at = now + _RESAVE_SECONDS
            for each in self._running.values():
                keys, seconds = each.alert.keys, each.rule.when.seconds
                if resaves and (keys.repeat or keys.resolved):  # their messages say how long it has lasted
                    each.rule.changed |= any(each.rule.episodes.values())
                elif resaves:  # a restart needs to know how long ago a subject was seen
                    each.rule.changed |= each.rule.has_visits()
                if seconds and now - each.saved_at >= share * seconds:
                    each.saved_at = now
                    each.rule.changed |= any(map(each.rule.pending, each.rule.streams))
                each.rule.changed |= each in self._unsaved
            self._unsaved.clear()
            self._commit(self._running.values(), (), [])

    def _commit(
        self,
        rules: Iterable[Running],
        posts: Sequence[tuple[str, Message, bool]],
        also: list[tuple[Any, ...]],
    ) -> bool:
        changed = [each for each in rules if each.rule.changed] if self._opened else []
        if not (changed or posts or also):
            return True
        for each in changed:
            row = each.id, json.dumps(each.signature), to_json(each.rule.dump()).decode()
            also.append((_SAVE_RULE, *row))
        stored = self._outbox.post(posts, also)
        for each in changed:
            each.rule.changed = False
        if not stored:
            self._unsaved.update(changed)
        return stored

    def _apply_silence(self) -> None:
        for each in self._running.values():
            each.rule.silenced = self.silent_until is not None

    def _described(self, running: Running, streams: Collection[str]) -> dict[str, Any]:
        rule, channels = running.rule, self._outbox.channels(running.id)
        episodes = [
            {name: getattr(episode.event, name) for name in ("kind", "stream", "region", "track", "state")}
            | {
                "seconds": round(episode.held, 1),
                "status": "pending" if episode.told_at is None else "firing",
            }
            | {"why": rule.why_pending(self._cameras[name], episode) if episode.told_at is None else None}
            for name in sorted(rule.streams & self._cameras.keys() & {*streams})
            for episode in rule.episodes[name].values()
        ]
        statuses = {"silenced"} if rule.silenced else {episode["status"] for episode in episodes}
        recent = [each for channel in channels for each in list(channel.recent) if each["stream"] in streams]
        return {
            "sink": running.alert.name,
            "when": rule.when.to_dict(),
            "status": next((each for each in ("silenced", "firing", "pending") if each in statuses), "idle"),
            "episodes": episodes,
            "waiting": sum(len(channel.letters) for channel in channels),
            "deliveries": sorted(recent, key=lambda each: -each["timestamp"]),
        }
