"""What the runtime asks of a sink."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

from streamproc.analysis.stream_info import RegionStates, StreamInfo
from streamproc.events import Event, Evidence, Pace, Picture, Result, Stats
from streamproc.frames import Rect

if TYPE_CHECKING:
    from streamproc.settings.section import Section


@runtime_checkable
class Sink(Protocol):
    """Anything that takes results. Its methods are called on one thread of its own, in order.

    It may also have `on_event(event)`, with or without `write`; `show(picture)`, to get each upright
    picture with the overlay; and `close()`.
    """

    def write(self, result: Result) -> None:
        """Take one result."""


class DrawnRegion(NamedTuple):
    name: str
    rect: Rect  # in pixels of its stream's `drawn_on`
    origin: str | None  # its name in the configuration, whose other keys it keeps; None if it is new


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


class RegionEditor(Protocol):
    """Changes the regions of a running pipeline. A refusal is a StreamprocError, and changes nothing."""

    def regions(self, stream: str) -> Regions: ...

    def unsaved(self) -> list[str]:
        """The streams whose regions differ from the configuration's. Only this call never blocks."""

    def draw(self, stream: str, drawing: Sequence[DrawnRegion], version: str) -> None:
        """Put these in force, in place of that version of the stream's regions."""

    def discard(self) -> None:
        """Go back to the configuration's regions, in every stream."""

    def save(self) -> bool:
        """Write every stream's regions in the file. It says whether that had other changes, which stay."""

    def snippets(self, stream: str, added: Sequence[DrawnRegion] = ()) -> list[Snippet]:
        """What `save` would write, were these regions added to the stream."""


@dataclass(frozen=True)
class PipelineView:
    """A sink's view of the pipeline. Its callables are safe on any thread."""

    stats: Callable[[], Stats]
    pace: Callable[[str], Pace]
    stop: Callable[[], None]  # asks the pipeline to end, as Ctrl-C does, and returns at once
    replaces: Sequence["Output"] = ()  # the sinks of its kind that close before it starts
    written: Collection[Path] = ()  # resolved, by earlier sinks of this run: add to these, or take a new name
    # Whether it was told to end, and has not just run out of files.
    stopping: Callable[[], bool] = lambda: True
    sinks: Callable[[], Collection["Output"]] = tuple  # all that are in force now
    editor: RegionEditor | None = None  # None under Ray


class Output:
    """Base of the built-in sinks, each of which overrides what it needs.

    `files`, the checks and `open` are called while a configuration is being tried, and it may yet be refused.
    `watches`, `wants_evidence`, `trouble` and `losses` are asked on busy threads, so they only read a value.
    The rest are called in order on one thread of the sink's own, where they may block or raise. With a live
    source the runtime then reports the error and goes on to the next item. With a file it ends that stream.

    A sink that falls behind loses its oldest items, unless it is `lossless` and the source is a file.
    """

    keys: ClassVar[type["Section"]]  # what a pipeline file may give it; they become its arguments
    # Under Ray it runs in the command's own process, which gets only events' pictures; runs on each worker;
    # is left out; or is an error.
    with_ray: ClassVar[Literal["driver", "worker", "none", "refused"]] = "driver"

    name = "sink"  # in messages, such as "jsonl out.jsonl"; never holds a password
    lossless = False
    uses_stdout = False
    attended = False  # whether it serves someone who is there, and who is better served by an error
    takes_results = True  # whether `write` is called
    keeps_results = True  # whether a result that it misses counts as a loss
    takes_pictures = False  # whether `watches` can ever be true
    takes_stills = False  # whether it calls `event.jpeg()`, `evidence.picture()` or `evidence.crop()`
    takes_packets = False  # whether each stream's `ring` keeps all for it, until it calls `keep_from`
    catches_up = False  # whether, if added mid-run, it first gets each region's latest change
    ticks = False  # whether `tick` is called
    needs_clock = False  # whether it needs stream time never to go back

    @classmethod
    def create(cls, keys: "Section") -> Self | None:
        """The sink, having touched nothing; or None to leave it out, as a window is with no display."""
        return cls(**dict(keys))

    def files(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        """The files that it would overwrite or add to."""
        return []

    def check(self, streams: Mapping[str, StreamInfo]) -> None:
        """Raise SinkError if it could not serve these streams. It changes nothing."""

    def check_states(self, streams: Mapping[str, RegionStates]) -> None:
        """Raise ConfigError if it waits for a state that cannot come. It is asked once models are loaded."""

    def open(self, run: PipelineView) -> None:
        """Take a port or connect, or raise SinkError. It damages nothing. `close` always follows."""

    def watches(self, stream: str) -> bool:
        """Whether it wants this stream's pictures now. While none does, no picture is made."""
        return self.takes_pictures

    def wants_evidence(self, result: Result) -> bool:
        """Whether it wants this result's evidence."""
        return False

    def trouble(self) -> str | None:
        """What is wrong with work that it does in the background. It shows in /health, and ends nothing."""
        return None

    def losses(self) -> Mapping[str, int]:
        """How many of each stream's events it has given up in the background."""
        return {}

    def start(self) -> None:
        """The configuration is in force, and any sink that it replaces has closed. Files may be written."""

    def add_stream(self, stream: StreamInfo) -> None:
        """It serves this stream from now on. It is told again whenever the description changes."""

    def remove_stream(self, name: str) -> None:
        """An update has taken this stream away, and nothing more of it will come."""

    def on_event(self, event: Event) -> None:
        """Take an event. A change of state comes just before the result that shows it."""

    def catch_up(self, event: Event) -> None:
        """Take an event that happened before this sink was added, and that still applies."""
        self.on_event(event)

    def tick(self) -> None:
        """Half a second has passed, with or without frames."""

    def write(self, result: Result) -> None:
        """Take a result."""

    def write_frame(self, results: Sequence[Result]) -> None:
        """Take one frame's results, one for each region."""
        for result in results:
            self.write(result)

    def take_evidence(self, result: Result, evidence: Evidence) -> None:
        """Take the evidence that it asked for. Evidence holds a frame, so only a few wait at a time."""

    def show(self, picture: Picture) -> None:
        """Take a picture."""

    def close(self) -> None:
        """Finish files and release everything, within half a second if the device allows."""
