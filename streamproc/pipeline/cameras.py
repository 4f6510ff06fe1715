"""The edits that add, change, rename and remove a camera."""

from collections.abc import Iterator
from typing import Any

from streamproc.config.document import Key
from streamproc.config.edits import Edit, value_at
from streamproc.config.schema import StreamKeys
from streamproc.errors import ArgumentError
from streamproc.frames import Size
from streamproc.pipeline.home import cameras
from streamproc.pipeline.mentions import names_at, renamed, rules_about

MOST_CAMERAS = 256
_KEPT = ("decode", "orientation")  # the keys of a source that hold at a new address too


def source_of(data: Any, camera: str) -> dict[str, Any]:
    """The keys under a camera's own `source`."""
    source = value_at(data, (*cameras(data)[camera], "source"))
    return dict(source) if isinstance(source, dict) else {} if source is None else {"uri": source}


def kept_keys(data: Any, camera: str) -> dict[str, Any]:
    return {key: value for key, value in source_of(data, camera).items() if key in _KEPT}


def added(data: Any, name: str, source: dict[str, Any], size: Size) -> Iterator[Edit]:
    """It runs no model until it is asked a question."""
    _refuse_taken(data, name)
    if len(cameras(data)) >= MOST_CAMERAS:
        raise ArgumentError(f"the page can set up {MOST_CAMERAS} cameras")
    yield from _under_streams(data)
    is_shared = cameras(data).get("main") != () and _has_shapes(data, ())
    drawn_on = {} if is_shared else {"reference_size": list(size)}
    yield Edit("set", ("streams", name), {"source": source, **drawn_on, "classifier": False})


def with_source(data: Any, camera: str, source: dict[str, Any], size: Size) -> Iterator[Edit]:
    """What has been drawn keeps its `reference_size`, and so its place in the picture."""
    at = cameras(data)[camera]
    yield Edit("set", (*at, "source"), source | kept_keys(data, camera))
    if not (_has_shapes(data, at) or _has_shapes(data, ())):
        yield Edit("set", (*at, "reference_size"), list(size))


def with_name(data: Any, old: str, new: str) -> Iterator[Edit]:
    """Its rules follow it."""
    _refuse_taken(data, new, but=old)
    yield from renamed(data, old, "stream", old, new)
    yield from _under_streams(data)
    yield Edit("rename", ("streams", old), new)


def rules_lost_with(data: Any, camera: str) -> list[Key]:
    """The sinks that go when this camera does. A rule that lists others too only loses this one."""
    return [
        rule for rule in rules_about(data, camera, "stream", camera) if not _listed_at(data, rule, camera)
    ]


def removed(data: Any, camera: str) -> Iterator[Edit]:
    for rule in reversed(rules_about(data, camera, "stream", camera)):
        yield Edit("remove", _listed_at(data, rule, camera) or rule)
    if at := cameras(data)[camera]:
        yield Edit("remove", at)
    else:
        yield from (Edit("remove", (key,)) for key in _own_keys(data))
    if at and len(cameras(data)) == 1 and value_at(data, ("source", "uri")) is not None:
        yield Edit("remove", ("source",))  # it would be a camera again


def _listed_at(data: Any, rule: Key, camera: str) -> Key | None:
    names = names_at(data, key := (*rule, next(iter(value_at(data, rule))), "when", "stream"))
    return (*key, names.index(camera)) if camera in names and len(names) > 1 else None


def _under_streams(data: Any) -> Iterator[Edit]:
    """A file with one camera may have its keys at the top level, where every other would inherit them."""
    if cameras(data).get("main") == ():
        yield Edit("set", ("streams", "main"), {key: data[key] for key in _own_keys(data)})
        yield from (Edit("remove", (key,)) for key in _own_keys(data))


def _own_keys(data: Any) -> list[str]:
    return [key for key in data if key in StreamKeys.model_fields and key != "sinks"]


def _has_shapes(data: Any, at: Key) -> bool:
    return any(value_at(data, (*at, key)) for key in ("regions", "lines", "preprocess"))


def _refuse_taken(data: Any, name: str, but: str | None = None) -> None:
    """Some disks do not tell capitals apart, and a camera's name goes into those of its files."""
    for other in cameras(data):
        if other != but and other.casefold() == name.casefold():
            raise ArgumentError(f"there is already a camera named “{other}”")
