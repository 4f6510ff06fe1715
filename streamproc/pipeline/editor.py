"""Changes a running pipeline's configuration, and saves the changes in its file."""

import logging
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from streamproc.analysis.stream_info import StreamInfo
from streamproc.config.checking import check
from streamproc.config.document import Document, parse_document, read_document
from streamproc.config.edits import Edit, edited
from streamproc.config.schema import StreamKeys
from streamproc.config.specs import classifiers
from streamproc.disk import check_writable
from streamproc.errors import ConfigError, StreamprocError, suggest
from streamproc.pipeline import saving
from streamproc.pipeline.regions import (
    Changes,
    Drawing,
    DrawnRegion,
    Regions,
    Snippet,
    TeachFolders,
    copied_regions,
    region_edits,
    region_settings,
    shared_regions,
)

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 2.0  # the update that holds the lock may be waiting for the browser view to close
_STALE = "these regions have been changed somewhere else meanwhile"


@dataclass(frozen=True)
class _Edition:
    """A document, and the regions that have been drawn on it but not saved."""

    base: Document
    unsaved: Mapping[str, Drawing] = field(default_factory=dict)

    @cached_property
    def keys(self) -> dict[str, StreamKeys]:
        return check(self.base, has_source=True).each_stream()

    @cached_property
    def written(self) -> dict[str, Drawing]:
        """Each stream's regions as the base has them."""
        return {
            name: [DrawnRegion(key, part.bounds, key, part.polygon) for key, part in stream.regions.items()]
            for name, stream in self.keys.items()
        }

    def changes(self) -> Changes:
        return {stream: (self.written[stream], drawing) for stream, drawing in self.unsaved.items()}

    def document(self) -> Document:
        return replace(self.base, data=edited(self.base.data, *region_edits(self.base.data, self.changes())))


class Editor:
    """Every change of a running pipeline's configuration comes through here. It is safe on any thread."""

    def __init__(
        self,
        document: Document,
        apply: Callable[[Document, bool], None],
        streams: Callable[[], Mapping[str, StreamInfo]],
    ) -> None:
        """`apply(document, reread)` puts a configuration in force, or raises and changes nothing."""
        self._apply, self._edition = apply, _Edition(_copied(document))
        self.streams = streams  # gives those that are running
        self._folders = TeachFolders()
        self._lock = threading.Lock()

    @property
    def document(self) -> Document:
        """The configuration in force, without any unsaved regions."""
        return self._edition.base

    def update(self, document: Document) -> None:
        """Run this whole configuration. Unsaved regions are discarded."""
        with self._lock:
            self._run(_Edition(_copied(document)), reread=True)

    def reload(self, document: Document) -> None:
        """Run the file as it now is. Unsaved regions stay, unless the file has changed that stream's."""
        with self._lock:
            self._run_keeping_drawings(document, reread=True)

    def edit(self, *edits: Edit, save: bool = True) -> None:
        """Put the edits in force together and save them in the file, or raise and change nothing.

        Keys are those of the file, and flags still override them. The file's other changes take effect too.
        A ${NAME} in a value stays text. With no file, or without `save`, the edits are only put in
        force, and their keys are those of `document`.
        """
        with self._locked():
            before = self._edition
            if not (save and (file := before.base.file)):
                document = replace(before.base, data=edited(before.base.data, *edits))
                self._run_keeping_drawings(_copied(document))
                return
            self._run_and_save(file, lambda: saving.with_edits(file, before.base, edits))

    def rewrite(self, file: Path, contents: Callable[[], tuple[bytes, bytes]]) -> None:
        """As `edit`, where `contents` gives the file's content as it is now, and as it is to be."""
        with self._locked():
            self._run_and_save(file, contents)

    def _run_and_save(self, file: Path, contents: Callable[[], tuple[bytes, bytes]]) -> None:
        check_writable(file.resolve())  # now, so that sinks are not replaced only to be put back
        before, (old, new) = self._edition, contents()
        document = parse_document(new, file)
        before.base.apply_flags(document)
        self._run_keeping_drawings(document)
        try:
            saving.replace_content(file, old, new)
        except BaseException:
            self._run(before)
            raise

    def regions(self, stream: str) -> Regions:
        edition = self._edition
        if stream not in edition.written:
            raise ConfigError(f"there is no stream {stream!r}{suggest(stream, edition.written)}")
        drawing, file = edition.unsaved.get(stream, edition.written[stream]), edition.base.file
        # It holds across a reload that leaves this stream alone, and changes when its regions are saved.
        version = uuid.uuid5(uuid.NAMESPACE_OID, repr([edition.written[stream], drawing])).hex
        return Regions(drawing, version, shared_regions(edition.base.data), file.name if file else None)

    def unsaved(self) -> list[str]:
        return list(self._edition.unsaved)

    def draw(self, stream: str, drawing: Drawing, version: str) -> None:
        with self._locked():
            if self.regions(stream).version != version:
                raise ConfigError(_STALE)
            self._run(self._with_drawing(stream, drawing))

    def discard(self) -> str | None:
        """Go back to the file's regions as they now are. Return why, if they could only be as they were."""
        with self._locked():
            base = self._edition.base
            try:
                self._run(_Edition(_with_regions_of_file(base, self._edition.written)))
            except StreamprocError as error:
                self._run(_Edition(base))
                return str(error)
            return None

    def save(self) -> bool:
        """Save the drawn regions. Return whether the file also had changes that are not in force."""
        with self._locked():
            edition = self._edition
            if not (file := edition.base.file):
                raise ConfigError("this pipeline has no file to save the regions in")
            if not edition.unsaved:
                return False
            old, new = saving.with_regions(file, edition.base, edition.changes())
            saving.replace_content(file, old, new)
            self._edition = _Edition(replace(edition.document(), content=new))
            log.info("The regions are saved in %s", file)
            return old != edition.base.content

    def snippets(self, stream: str, added: Drawing = ()) -> list[Snippet]:
        """The YAML of the unsaved regions and of those `added`, for the user to put in by hand."""
        edition = (
            self._with_drawing(stream, [*self.regions(stream).drawn, *added]) if added else self._edition
        )
        check(edition.document(), has_source=True)
        return saving.snippets(edition.base, edition.changes()) if edition.unsaved else []

    def _with_drawing(self, stream: str, drawing: Drawing) -> _Edition:
        written, names = self._edition.written[stream], [region.name for region in drawing]
        for name in names:
            if names.count(name) > 1:
                raise ConfigError(f"there is already a region named {name!r}")
        origins = [region.origin for region in drawing if region.origin is not None]
        if len({*origins} & {region.name for region in written}) < len(origins):
            raise ConfigError(_STALE)
        polygons = {region.origin: region for region in written if region.polygon}
        if any(region.rect != polygons.get(region.origin, region).rect for region in drawing):
            raise ConfigError("a polygon cannot be moved as a rectangle: change its corners in the file")
        drawing = [polygons.get(region.origin, region)._replace(name=region.name) for region in drawing]
        drawing = self._with_folders(stream, drawing)
        unsaved = {name: each for name, each in self._edition.unsaved.items() if name != stream}
        return _Edition(self._edition.base, unsaved | ({stream: drawing} if drawing != written else {}))

    def _with_folders(self, stream: str, drawing: Drawing) -> Drawing:
        edition, kept = self._edition, {region.origin for region in drawing} - {None}
        camera = edition.keys[stream].classifier.teach
        drawing = [each if camera and each.origin is None else each._replace(teach=None) for each in drawing]
        if not camera:
            return drawing
        home = (edition.base.folder or Path()).absolute()
        used = [
            settings.teach.absolute()
            for name, keys in edition.keys.items()
            for region, settings in classifiers(keys).items()
            if settings.teach and (name != stream or region in kept)
        ]
        others = (each for name, regions in edition.unsaved.items() if name != stream for each in regions)
        used += [home / each.teach for each in others if each.teach]
        return self._folders.assign(drawing, camera.absolute(), used, home)

    def _run_keeping_drawings(self, document: Document, *, reread: bool = False) -> None:
        old = self._edition
        kept = {
            stream: drawing
            for stream, drawing in old.unsaved.items()
            if region_settings(document.data, stream) == region_settings(old.base.data, stream)
        }
        self._run(_Edition(document, kept), reread=reread)
        for stream in old.unsaved.keys() - kept.keys():
            log.warning("The file's regions for %s replace those that were drawn in the browser", stream)

    def _run(self, edition: _Edition, *, reread: bool = False) -> None:
        self._apply(edition.document(), reread)
        self._edition = edition

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise ConfigError("the pipeline is busy with another change: try again")
        try:
            yield
        finally:
            self._lock.release()


def _with_regions_of_file(base: Document, streams: Collection[str]) -> Document:
    """The file's other changes are left for the next start, as they are by saving."""
    if not base.file or (now := read_document(base.file)).content == base.content:
        return base
    base.apply_flags(now)
    data = edited(base.data, *copied_regions(base.data, now.data, streams))
    return now if data == now.data else replace(base, data=data)


def _copied(document: Document) -> Document:
    """The caller may go on to alter its own mapping. Classifiers and functions in it are not copied."""
    return replace(document, data=_copy(document.data, depth=8))


def _copy(value: Any, depth: int) -> Any:
    if type(value) is dict and depth:
        return {key: _copy(item, depth - 1) for key, item in value.items()}
    return [_copy(item, depth - 1) for item in value] if type(value) is list and depth else value
