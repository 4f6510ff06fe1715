"""A configuration, running."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from streamproc.analysis.spec import SinkSpec
from streamproc.config.document import Document, read_document
from streamproc.config.specs import read_spec
from streamproc.errors import ArgumentError
from streamproc.frames import Frame
from streamproc.graph.passes import Pass
from streamproc.pipeline.editor import Editor, editor_of
from streamproc.runtime.draft import Draft, create_sink
from streamproc.runtime.explain import explain
from streamproc.runtime.handle import Handle
from streamproc.runtime.supervisor import Supervisor
from streamproc.sinks.base import Output, Sink
from streamproc.sinks.user import UserSink


class Pipeline(Handle):
    """Captures, classifies and feeds sinks on threads of its own. Iterate over it for the results.

    `config` has the keys of a YAML file. `source` replaces its source with any iterable of frames, `sinks`
    are added to its own, and each of `passes` may rewrite a stream's graph before it is fused.
    A pipeline runs once. An error on any of its threads is raised by the loop, or on leaving `with`.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        *,
        source: Iterable[Frame] | None = None,
        sinks: Iterable[Sink] = (),
        passes: Iterable[Pass] = (),
    ) -> None:
        if not isinstance(sinks, Iterable):
            raise ArgumentError(f"sinks must be a list, not {sinks!r}")
        if not isinstance(passes, Iterable) or not all(map(callable, passes := list(passes))):
            raise ArgumentError(f"passes must be a list of functions, not {passes!r}")
        document = as_document(config)
        self._folder = document.folder
        self._sinks = [*map(UserSink, sinks)]
        self._supervisor = supervisor_for(document, source, self._sinks, passes)
        super().__init__(self._supervisor)

    @classmethod
    def from_yaml(
        cls,
        path: str | os.PathLike[str],
        *,
        source: Iterable[Frame] | None = None,
        sinks: Iterable[Sink] = (),
        passes: Iterable[Pass] = (),
    ) -> Self:
        """From a file, whose paths are relative to it."""
        document: Any = read_document(path)
        return cls(document, source=source, sinks=sinks, passes=passes)

    def update(self, config: Mapping[str, Any]) -> None:
        """Run this whole configuration from now on. What has not changed is not touched.

        It returns once the change is in force. A bad configuration raises, and changes nothing.
        The constructor's `source`, `sinks` and `passes` stay. It is safe on any thread, and inside the loop.
        """
        document = as_document(config)
        document.folder = document.folder or self._folder
        editor_of(self._supervisor).update(document)

    def explain(self, format: str = "text") -> str:
        """Each step with its descriptor, what was fused and the queue policy, as `text` or `dot`."""
        return explain(self._supervisor, format)

    async def _start_aside(self) -> bool:
        for sink in () if self._started else self._sinks:
            sink.loop = asyncio.get_running_loop()
        return await super()._start_aside()


def supervisor_for(
    document: Document,
    frames: Iterable[Frame] | None = None,
    sinks: Sequence[Output] = (),
    passes: Iterable[Pass] = (),
    create: Callable[[SinkSpec], Output | None] = create_sink,
) -> Supervisor:
    draft = Draft(frames, sinks, create).revised(read_spec(document, has_source=frames is not None))
    supervisor = Supervisor(draft, passes)
    supervisor.router.editor = Editor(supervisor, document)
    return supervisor


def as_document(config: object) -> Document:
    if isinstance(config, Document):  # as from_yaml gives
        return config
    if config is None or isinstance(config, Mapping):
        return Document(dict(config or {}))
    raise ArgumentError(f"expected a mapping of keys, not {type(config).__name__}: for a file, use from_yaml")
