"""The configuration that a pipeline was last given, and the regions that have been drawn over it since."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from streamproc.config.checking import check
from streamproc.config.document import Document
from streamproc.errors import ConfigError, suggest
from streamproc.pipeline.regions import Drawing, redrawn, shared_regions, surroundings
from streamproc.sinks.base import DrawnRegion, Regions, Snippet

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2.0  # for another update to end. That one may be waiting for the view itself to close


@dataclass(frozen=True)
class _Edition:
    base: Document
    unsaved: Mapping[str, Drawing] = field(default_factory=dict)

    @cached_property
    def written(self) -> dict[str, Drawing]:
        """Each stream's regions as the base has them."""
        return {
            name: [DrawnRegion(region, part.rect, region) for region, part in stream.regions.items()]
            for name, stream in check(self.base, has_source=True).each_stream().items()
        }

    def document(self) -> Document:
        data = self.base.data
        for stream, drawing in self.unsaved.items():
            data, _ = redrawn(data, stream, self.written[stream], drawing)
        return replace(self.base, data=data)

    def changes(self) -> dict[str, tuple[Drawing, Drawing]]:
        return {stream: (self.written[stream], drawing) for stream, drawing in self.unsaved.items()}


class Editor:
    """Every change of a running pipeline's configuration comes through here. It is safe on any thread."""

    def __init__(self, document: Document, apply: Callable[[Document, bool], None]) -> None:
        """`apply(document, reread)` puts a configuration in force, or raises and changes nothing."""
        self._apply, self._edition = apply, _Edition(_copied(document))
        self._lock = threading.Lock()

    def update(self, document: Document) -> None:
        """Run this whole configuration, and no other regions."""
        with self._lock:
            self._run(_Edition(_copied(document)))

    def reload(self, document: Document) -> None:
        """Run the file as it now is. Unsaved regions stay, unless the file has changed that stream's."""
        with self._lock:
            old = self._edition
            kept = {
                stream: drawing
                for stream, drawing in old.unsaved.items()
                if surroundings(document.data, stream) == surroundings(old.base.data, stream)
            }
            self._run(_Edition(document, kept))
            for stream in old.unsaved.keys() - kept.keys():
                log.warning("The file's regions for %s take the place of those drawn in the browser", stream)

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
        with self._turn():
            if self.regions(stream).version != version:
                raise ConfigError("these regions have been changed somewhere else meanwhile")
            self._run(self._with(stream, drawing), reread=False)

    def discard(self) -> None:
        with self._turn():
            self._run(_Edition(self._edition.base), reread=False)

    def save(self) -> bool:
        from streamproc.pipeline.saving import save

        with self._turn():
            edition = self._edition
            if not edition.base.file:
                raise ConfigError("this pipeline has no file to save them in")
            if not edition.unsaved:
                return False
            old, new = save(edition.base, edition.changes())
            self._edition = _Edition(replace(edition.document(), content=new))
            log.info("The regions are saved in %s", edition.base.file)
            return old != edition.base.content

    def snippets(self, stream: str, added: Drawing = ()) -> list[Snippet]:
        from streamproc.pipeline.saving import snippets

        edition = self._with(stream, [*self.regions(stream).drawn, *added]) if added else self._edition
        check(edition.document(), has_source=True)
        return snippets(edition.base, edition.changes()) if edition.unsaved else []

    def _with(self, stream: str, drawing: Drawing) -> _Edition:
        written, names = self._edition.written[stream], [region.name for region in drawing]
        for name in (name for name in names if names.count(name) > 1):
            raise ConfigError(f"there is already a region named {name!r}")
        if not {region.origin for region in drawing} <= {None, *(region.name for region in written)}:
            raise ConfigError("these regions have been changed somewhere else meanwhile")
        unsaved = {name: each for name, each in self._edition.unsaved.items() if name != stream}
        return _Edition(self._edition.base, unsaved | ({stream: drawing} if drawing != written else {}))

    def _run(self, edition: _Edition, *, reread: bool = True) -> None:
        self._apply(edition.document(), reread)
        self._edition = edition

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_PATIENCE_SECONDS):
            raise ConfigError("the pipeline is busy with another change: try again")
        try:
            yield
        finally:
            self._lock.release()


def _copied(document: Document) -> Document:
    """The caller may go on to alter its own mapping. Classifiers and functions in it are not copied."""

    def copy(value: Any, depth: int) -> Any:
        if type(value) is dict and depth:
            return {key: copy(item, depth - 1) for key, item in value.items()}
        return [copy(item, depth - 1) for item in value] if type(value) is list and depth else value

    return replace(document, data=copy(document.data, 8))
