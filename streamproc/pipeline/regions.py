"""Where a stream's regions are written in a configuration's data, and that data with other regions."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamproc.config.document import Key
from streamproc.errors import ConfigError
from streamproc.sinks.base import DrawnRegion

Drawing = Sequence[DrawnRegion]  # all of one stream's regions


def surroundings(data: Any, stream: str) -> list[Any]:
    """All that says what a stream's regions are, and what their numbers mean."""
    streams = _mapping(_mapping(data).get("streams"))
    levels = _mapping(data), _mapping(streams.get(stream))
    keys = "regions", "reference_size", "preprocess"
    return [stream in streams, *(level.get(key) or None for level in levels for key in keys)]


def shared_regions(data: Any) -> list[str]:
    """Those of the top level, where several streams take them from there."""
    return list(_mapping(data.get("regions"))) if len(_mapping(data.get("streams"))) > 1 else []


def redrawn(data: Any, stream: str, before: Drawing, after: Drawing) -> tuple[Any, dict[Key, str]]:
    """A copy of the data in which the stream's regions are `after`, and the keys that have new names.

    A region that several streams share can be moved for one, which then has a copy of its own.
    """
    streams, rects = _mapping(data.get("streams")), {region.name: region.rect for region in before}
    top, own = _mapping(data.get("regions")), _mapping(_mapping(streams.get(stream)).get("regions"))
    shared = shared_regions(data)
    for name in (name for name in shared if not any(r.name == r.origin == name for r in after)):
        raise ConfigError(
            f"{name!r} is written once for all cameras, so here it can be moved, but not renamed or deleted"
        )
    new_top, new_own, renames = dict(top) if shared else {}, {}, {}
    for name, rect, origin in after:
        written = (top | own).get(origin or "")
        value: Any = written
        if rect != rects.get(origin or ""):
            numbers = [str(number) for number in rect]  # as a file's scalars are read
            value = {**written, "rect": numbers} if isinstance(written, Mapping) else numbers
        if not streams or (origin in top and origin not in own and (not shared or value is written)):
            new_top[name] = value
            home: Key = ("regions",)
        else:
            new_own[name], home = value, ("streams", stream, "regions")
            if origin in top and name == origin and not shared:  # the one that it overrides
                new_top[name] = top[name]
        if origin not in (None, name):
            renames[(*home, str(origin))] = name
    changed = {**data, "regions": new_top} if new_top != top or list(new_top) != list(top) else dict(data)
    if new_own != own:
        keys = streams[stream] if isinstance(streams[stream], Mapping) else {"source": streams[stream]}
        changed["streams"] = streams | {stream: {**keys, "regions": new_own}}
    return changed, renames


def _mapping(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, Mapping) else {}
