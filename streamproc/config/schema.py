"""The keys of a configuration. Their JSON Schema is generated from these classes."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, WrapValidator, create_model

from streamproc.analysis.following.rules import FollowRules
from streamproc.analysis.gate import GateRules
from streamproc.analysis.state import StateRules
from streamproc.config.classifier_schema import Classifier
from streamproc.settings import values
from streamproc.settings.section import Choice, Section
from streamproc.settings.values import File, Filter, Fit, Name, Positive, Rectangle, Size, must, one_of
from streamproc.sinks.registry import SINKS
from streamproc.sources import SourceOptions


def _empty_is(empty: Any) -> BeforeValidator:
    """A key whose items are all commented out."""
    return BeforeValidator(lambda value: empty if value is None else value)


class Source(Section):
    """Where frames come from."""

    lone = "uri"

    uri: Annotated[values.Uri | None, Field(repr=False)] = None
    """A camera's index or device, a video, an image, a folder, a URL, demo, synthetic, or "-" for stdin."""
    size: Size | None = None
    """What to ask of a camera: 1280x720 or [1280, 720]."""
    format: values.Format | None = None
    fps: Positive | None = None
    orientation: values.Lie | None = None
    """How the pixels lie, as in EXIF: 6 needs a clockwise quarter turn. It replaces a file's tag."""
    matrix: values.Matrix | None = None
    full_range: bool | None = None
    raw: values.Raw | None = None
    """WIDTHxHEIGHT:FORMAT of frames that have no header."""
    realtime: bool = False
    """Play a file like a camera."""
    loop: bool = False
    decode: Annotated[str, one_of("all", "keyframes", "auto")] = "all"
    """Which frames are decoded. auto: key frames while the scene is still, every frame while it changes."""
    start: Annotated[float, Field(ge=0, le=1e9)] | None = None
    """Seconds into a file."""
    end: Positive | None = None
    recursive: bool = False
    """Read a folder's subfolders too."""
    verify: bool = False
    """Check an https or rtsps server's certificate against the system's authorities."""
    ca: File | None = None
    """Check it against this PEM file instead."""

    _inherited: frozenset[str] = frozenset()

    def over(self, base: Self) -> Self:
        merged = super().over(base)
        if "uri" in self.model_fields_set:  # it may be another kind of source
            merged._inherited = self._inherited | base.model_fields_set - self.model_fields_set
        return merged

    def options(self) -> SourceOptions:
        return SourceOptions(**dict(self), inherited=self._inherited)


class Resize(Section):
    """Resample the picture."""

    lone = "size"

    size: Size
    fit: Fit = "stretch"
    filter: Filter = "area"


class Grayscale(Section):
    """Drop the colour."""


class Step(Choice):
    """One step, on the upright picture that the step before it gave."""

    bare = ("grayscale",)

    crop: Rectangle | None = None
    """[x, y, width, height]."""
    rotate: Annotated[int, must(lambda degrees: degrees % 90 == 0, "a multiple of 90 degrees")] | None = None
    """Clockwise degrees."""
    flip: Annotated[str, one_of("horizontal", "vertical")] | None = None
    resize: Resize | None = None
    grayscale: Grayscale | None = None


def _step_or_operator(value: Any, validate: Any) -> Any:
    """From Python, a step may be an operator or a function."""
    return value if callable(value) or hasattr(value, "apply") else validate(value)


class Region(Section):
    """A part of the picture that is classified by itself."""

    lone = "rect"

    rect: Rectangle
    """[x, y, width, height], in the upright picture after `preprocess`."""
    classifier: Classifier = Classifier.model_construct()
    follow: FollowRules | None = None


class Queue(Section):
    """What happens to frames while the model is busy."""

    lone = "policy"

    policy: Annotated[str, one_of("latest", "block")] | None = None
    """By default a live source drops its oldest frame (latest) and a file waits (block)."""
    size: Annotated[int, Field(ge=1, le=256)] | None = None


if TYPE_CHECKING:
    SinkItem = Choice
else:
    _kinds = {kind: (sink.keys | None, None) for kind, sink in SINKS.items()}
    SinkItem = create_model("SinkItem", __base__=Choice, __doc__="Where results and pictures go.", **_kinds)
    SinkItem.bare = tuple(
        kind
        for kind, sink in SINKS.items()
        if not any(key.is_required() for key in sink.keys.model_fields.values())
    )


class Overlay(Section):
    """What is drawn on the video."""

    font: File | None = None
    """A font file, for labels in a script that the built-in one lacks."""


class Stream(Section):
    """One source and what is done with it. Its keys override those of the top level."""

    lone: ClassVar[str | None] = "source"

    source: Source = Source.model_construct()
    preprocess: Annotated[
        list[Annotated[Step, WrapValidator(_step_or_operator)]], Field(max_length=64), _empty_is([])
    ] = []
    classifier: Annotated[Classifier, _empty_is({})] = Classifier.model_construct()
    regions: Annotated[dict[Name, Region], Field(max_length=256), _empty_is({})] = {}
    reference_size: Size | None = None
    """The size of the upright picture that regions and crops were drawn on. They scale to any other."""
    queue: Annotated[Queue, _empty_is({})] = Queue.model_construct()
    state: StateRules = StateRules.model_construct()
    gate: GateRules = GateRules.model_construct(enabled=False)
    follow: FollowRules = FollowRules.model_construct(enabled=False)
    overlay: Annotated[Overlay, _empty_is({})] = Overlay.model_construct()
    max_fps: Positive | None = None
    """Classify no more frames a second than this, in stream time."""
    node: Annotated[dict[str, str], _empty_is({})] = {}
    """With --ray: the labels of the nodes that can reach this source."""
    sinks: Annotated[list[SinkItem], Field(max_length=64), _empty_is([])] = []

    def over(self, base: "Stream") -> "Stream":
        """Mappings merge one level deep and lists replace. The top level's sinks are shared, not copied."""
        merged: dict[str, Any] = {name: getattr(base, name) for name in Stream.model_fields} | {"sinks": []}
        for name, value in self.given().items():
            if isinstance(value, Section):
                value = value.over(merged[name])
            merged[name] = merged[name] | value if isinstance(value, dict) else value
        return Stream.model_construct(**merged)

    def followed(self) -> dict[str | None, FollowRules]:
        """The complete `follow` of each region that has one, or of the whole picture."""
        every: dict[str | None, FollowRules] = {
            name: part.follow.over(self.follow) if part.follow else self.follow
            for name, part in self.regions.items()
        }
        return {name: rules for name, rules in (every or {None: self.follow}).items() if rules.enabled}


class Config(Stream):
    """A streamproc pipeline."""

    lone = None

    version: Annotated[int, must(lambda version: version == 1, "version 1")] = 1
    frames: Annotated[int, Field(ge=1)] | None = None
    """Stop each stream after so many frames."""
    seconds: Positive | None = None
    """Stop after so much wall-clock time, counted from the end of warm-up."""
    streams: Annotated[dict[Name, Stream], Field(max_length=4096), _empty_is({})] = {}

    def each_stream(self) -> dict[str, Stream]:
        """Every stream, complete but for the shared sinks. A file with no `streams` has one, `main`."""
        return {name: stream.over(self) for name, stream in (self.streams or {"main": Stream()}).items()}
