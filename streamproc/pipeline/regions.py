"""Turns the regions that were drawn in the browser into edits of a configuration."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from streamproc.config.document import Key
from streamproc.config.edits import Edit, value_at
from streamproc.errors import ConfigError
from streamproc.frames import Rect
from streamproc.frames.geometry import Outline
from streamproc.settings.values import composed


class DrawnRegion(NamedTuple):
    name: str
    rect: Rect  # in pixels of its stream's `drawn_on`
    origin: str | None  # its name in the configuration, whose other keys it keeps; None if it is new
    polygon: Outline | None = None  # which `rect` bounds. It can be renamed or deleted, but not moved
    # A new region of a taught camera has its own folder here, or "" to share the camera's. None is undecided.
    teach: str | None = None


class Regions(NamedTuple):
    """One stream's regions, as they are in force."""

    drawn: Sequence[DrawnRegion]
    version: str  # changes whenever they do
    shared: Sequence[str]  # the names that other streams have too, from the top level
    file: str | None  # the name of the file that they can be saved in


class Snippet(NamedTuple):
    """YAML for the user, and where to put it."""

    instruction: str
    yaml: str


Drawing = Sequence[DrawnRegion]  # all of one stream's regions
Changes = Mapping[str, tuple[Drawing, Drawing]]  # for each stream, its regions before and after


def region_keys(stream: str) -> list[Key]:
    """The keys that decide which regions a stream has, and what their numbers mean."""
    keys = "regions", "reference_size", "preprocess"
    return [(*owner, key) for owner in ((), ("streams", stream)) for key in keys]


def region_settings(data: Any, stream: str) -> list[Any]:
    values = [value_at(data, key) or None for key in region_keys(stream)]
    return [stream in (value_at(data, ("streams",)) or ()), *values]


def copied_regions(data: Any, source: Any, streams: Collection[str]) -> Iterator[Edit]:
    """The edits that give these streams the regions that they have in `source`, if it has them too."""
    both = (each for each in streams if region_settings(data, each)[0] == region_settings(source, each)[0])
    for key in dict.fromkeys(key for stream in both for key in region_keys(stream)):
        if (value := value_at(source, key)) != value_at(data, key):
            yield Edit("remove", key) if value is None else Edit("set", key, value)


class TeachFolders:
    """Gives a new region classes of its own, where its camera's folder already serves something else."""

    def __init__(self) -> None:
        self._was_new: dict[str, bool] = {}  # the folders given out, and whether each was yet to be made

    def assign(self, drawing: Drawing, camera: Path, used: Collection[Path], home: Path) -> Drawing:
        """`used` are the folders of the written regions and of other cameras. Paths are relative to `home`.

        A folder is named after its region, and follows a new name until it has been made.
        """
        taken = {*used, *(camera for each in drawing if each.teach == "")}
        settled = {
            each.teach: home / each.teach
            for each in drawing
            if each.teach and self._was_new.get(each.teach) and (home / each.teach).exists()
        }
        taken.update(settled.values())
        assigned = []
        for region in drawing:
            if region.origin is None and region.teach is None and camera not in taken:
                region = region._replace(teach="")
                taken.add(camera)
            elif region.origin is None and region.teach != "" and region.teach not in settled:
                stem = re.sub(r"\W+", "-", region.name.lower()).strip("-")[:40] or "region"
                names = (
                    f"{camera.name}-{stem}" + (f"-{number}" if number > 1 else "")
                    for number in itertools.count(1)
                )
                taken.add(
                    own := next(each for each in map(camera.parent.joinpath, names) if each not in taken)
                )
                region = region._replace(
                    teach=str(own.relative_to(home) if own.is_relative_to(home) else own)
                )
                self._was_new[str(region.teach)] = not own.exists()
            assigned.append(region)
        return assigned


def shared_regions(data: Any) -> list[str]:
    """The names of the top level's regions, if several streams inherit them."""
    return list(data.get("regions") or ()) if len(data.get("streams") or ()) > 1 else []


def region_edits(data: Any, changes: Changes) -> Iterator[Edit]:
    """A region that several streams share can be moved for one of them, which gets a copy of its own."""
    shared = shared_regions(data)
    for stream, (before, after) in changes.items():
        home = ("streams", stream, "regions") if data.get("streams") else ("regions",)
        places: dict[str, list[Key]] = {}  # a stream's own region comes first, then one that it overrides
        for regions in dict.fromkeys([home, ("regions",)]):
            for name in value_at(data, regions) or ():
                places.setdefault(composed(name), []).append((*regions, name))
        kept, last = {region.origin: region for region in after}, []
        for old in before:
            new, keys = kept.get(old.name), places[old.name]
            if keys[-1][-1] in shared and not (new and new.name == old.name):
                raise ConfigError(
                    f"all cameras share {old.name!r}, so it can be moved, but not renamed or deleted"
                )
            if not new:
                yield from (Edit("remove", key) for key in keys)
                continue
            if new.rect != old.rect:
                key, value = keys[0], value_at(data, keys[0])
                if shared and key[:-1] != home:
                    yield Edit("set", key := (*home, key[-1]), value)
                yield Edit("set", (*key, "rect") if isinstance(value, Mapping) else key, _numbers(new))
            for key in keys if new.name != old.name else ():
                yield Edit("rename", key, temporary := uuid4().hex)  # two regions may swap their names
                last.append(Edit("rename", (*key[:-1], temporary), new.name))
        yield from last
        yield from (Edit("set", (*home, new.name), written_form(new)) for new in after if new.origin is None)


def written_form(region: DrawnRegion) -> Any:
    """A region as the file has it, without any other keys of its origin."""
    if region.polygon:
        return {"polygon": [[f"{x:g}", f"{y:g}"] for x, y in region.polygon]}
    return (
        {"rect": _numbers(region), "classifier": {"teach": region.teach}}
        if region.teach
        else _numbers(region)
    )


def _numbers(region: DrawnRegion) -> list[str]:
    """They are text, as they will be when the file is read again."""
    return [str(number) for number in region.rect]
