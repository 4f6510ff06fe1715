"""A stream's spec, bound to one size and format of frame.

Its graph has the stream's preprocessing, then a branch for each region and one for the picture.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from streamproc.analysis.following.plan import Area, FollowPlan, grid_size
from streamproc.analysis.spec import RegionName, StreamSpec
from streamproc.analysis.stream_info import States
from streamproc.errors import ArgumentError, ConfigError
from streamproc.frames import Descriptor, PixelFormat, Rect, Size, as_rect
from streamproc.graph import PASSES, Graph, InputNode, ModelNode, Node, OperatorNode, OutputNode, Plan
from streamproc.graph.passes import Pass
from streamproc.graph.plan import footprint
from streamproc.kernels.summary import Summariser
from streamproc.ops import Cast, Category, Crop, Flip, Grayscale, Resize, Rgb, Rot90
from streamproc.ops.base import upright
from streamproc.ops.fusion import Fused
from streamproc.ops.image import for_pixel_aspect

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier
    from streamproc.models.detector import Detector

PICTURE = "picture"


@dataclass(frozen=True)
class RegionPlan:
    """One region's branch, as the passes have left it."""

    identity: object  # compares equal while the model and the part of the scene stay the same
    model: str  # the name of its model's node
    output: str
    classifier: "ImageClassifier"
    labels: tuple[str, ...]  # none where a user's node stands in for the model
    watched: tuple[Descriptor, Rect] | None  # the stored pixels that its gate watches
    summarise: Summariser | None
    follow: FollowPlan | None = None  # if set, the branch ends in the finder's input

    def display_name(self, label: str | None, categories: Iterable[Category]) -> str | None:
        """A state's name for people. If a user's node replaces the model, only its answers have it."""
        if self.labels:
            return self._display_names.get(label) or label
        return next((each.display_name for each in categories if each.label == label), "") or label

    @cached_property
    def _display_names(self) -> dict[str | None, str]:
        return dict(zip(self.labels, self.classifier.display_names, strict=True))


@dataclass(frozen=True)
class StreamPlan:
    spec: StreamSpec
    steps: Plan
    regions: Mapping[RegionName, RegionPlan]
    rects: Mapping[str, Rect]  # where the regions lie in its picture
    size: Size  # of that picture
    drawn_on: Size  # the picture whose pixels the spec's regions are in
    added_outputs: tuple[str, ...]  # the outputs that a user's pass has added

    @property
    def classifiers(self) -> list["ImageClassifier"]:
        in_graph = [node.classifier for node in self.steps.graph if isinstance(node, ModelNode)]
        return [*in_graph, *(follow.classifier for follow in self.followed.values())]

    @cached_property
    def followed(self) -> dict[RegionName, FollowPlan]:
        return {name: region.follow for name, region in self.regions.items() if region.follow}

    @property
    def pixel_aspect(self) -> float:
        """The pixel aspect ratio after preprocessing."""
        return for_pixel_aspect(self.spec.preprocess, self.steps.source.upright_pixel_aspect)[1]

    def smallest(self) -> Size | None:
        """The smallest frame size that loses no detail for the models and gates. None if it cannot shrink."""
        graph, scale = self.steps.graph, 0.0
        fused = all(isinstance(node.operator, Fused) for node in graph if isinstance(node, OperatorNode))
        own = all(type(node) in (InputNode, OperatorNode, ModelNode, OutputNode) for node in graph)
        if PICTURE in self.steps.outputs or self.added_outputs or self.followed or not (fused and own):
            return None
        if not all(isinstance(step, Crop | Rot90 | Flip | Grayscale) for step in self.spec.preprocess):
            return None
        for region in self.regions.values():
            seen = footprint(graph, region.model).size
            # A gate's cell is this many times 16 pixels a side, and must not grow.
            cell = -(-max(seen) // 1024)
            scale = max(
                scale, max(region.classifier.input.size) / min(seen), 1 / cell if region.watched else 0
            )
        width, height = self.steps.source.size
        return math.ceil(width * scale), math.ceil(height * scale)

    def compile(self) -> None:
        self.steps.compile()
        for region in self.regions.values():
            if region.summarise:
                region.summarise.compile()
            if region.follow:
                region.follow.compile()


@dataclass(frozen=True)
class Planner:
    """Plans a stream for whatever size and format its frames turn out to have."""

    spec: StreamSpec
    classifiers: Mapping[RegionName, "ImageClassifier"]
    passes: tuple[Pass, ...]  # the user's
    picture: bool  # whether any sink may ask for the upright picture
    detectors: Mapping[RegionName, "Detector"] = field(default_factory=dict, compare=False)

    def prepare(self, source: Descriptor | None, first: Descriptor | None) -> StreamPlan | None:
        """A compiled plan. For a source that is not up yet, compile what it will almost surely need."""
        likely = source or Descriptor(self.spec.reference_size or (4096, 4096), PixelFormat.I420)
        with nullcontext() if source or self.spec.reference_size else suppress(ConfigError):
            (plan := self.plan(likely, first or likely)).compile()
        return plan if source else None

    def states(self, plan: StreamPlan | None) -> dict[RegionName, States]:
        """What each region's state can be. With no plan yet, a user's pass may still replace a model."""
        states = {}
        for name, region in self.spec.regions.items():
            labels = (
                plan.regions[name].labels if plan else () if self.passes else self.classifiers[name].labels
            )
            shown = filter(None, self.classifiers[name].display_names if labels else ())
            known = States((*labels, *shown) or None, taught=region.model.teach is not None)
            states[name] = known if self.spec.state.enabled else States(())
            if region.follow:
                states[name] = states[name]._replace(most_subjects=region.follow.rules.max_subjects)
        return states

    def plan(self, source: Descriptor, first: Descriptor) -> StreamPlan:
        """Plan for `source`. Rectangles are in pixels of `reference_size`, or else of the `first` frame."""
        spec, graph = self.spec, Graph()
        tail = graph.add(InputNode("source", source))
        now, drawn = upright(source), replace(upright(first), size=spec.reference_size or first.upright_size)
        preprocess, aspect = for_pixel_aspect(spec.preprocess, source.upright_pixel_aspect)
        for number, written in enumerate(preprocess):
            name = f"preprocess[{number}]"
            step = Crop(_scaled(name, written.rect, drawn, now)) if isinstance(written, Crop) else written
            tail = graph.add(OperatorNode(name, step), tail)
            try:
                now, drawn = step.output(now), written.output(drawn)
            except ValueError:
                break  # the graph reports it, by name
        rects, follows = {}, {}
        altered = bool(spec.preprocess or self.passes)
        for region, classifier in self.classifiers.items():
            branch, rect = tail, spec.regions[region].rect
            if region is not None and rect is not None:
                rects[region] = _scaled(name := _named("regions", region), rect, drawn, now)
                branch = graph.add(OperatorNode(name, Crop(rects[region])), tail)
            if spec.regions[region].follow:
                area = self._area(region, rects.get(region or "", Rect(0, 0, *now.size)), drawn, now)
                pixels = Descriptor(now.size, PixelFormat.RGB) if altered else source
                follows[region] = FollowPlan(area, self.detectors.get(region), classifier, pixels, altered)
                _add_finder(graph, _named("follow", region), follows[region], branch)
                continue
            model = graph.add_classifier(
                _named("classifier", region), classifier, branch, pixel_aspect=aspect
            )
            graph.add(OutputNode(_named("categories", region)), model)
        if self.picture or (follows and altered):
            if now.dtype != "uint8":
                tail = graph.add(OperatorNode("picture.cast", Cast("uint8", round=True)), tail)
            graph.add(OutputNode(PICTURE), graph.add(OperatorNode("picture.rgb", Rgb()), tail))
        steps = Plan(graph, (*self.passes, *PASSES))
        regions = {region: self._region(steps, region, follows.get(region)) for region in self.classifiers}
        added = tuple(name for name in steps.outputs if name not in graph.nodes)
        return StreamPlan(spec, steps, regions, rects, now.size, drawn.size, added)

    def _area(self, name: RegionName, bounds: Rect, drawn: Descriptor, now: Descriptor) -> Area:
        follow = self.spec.regions[name].follow
        assert follow
        rules, node = follow.rules, _named("follow.mask", name)
        try:
            masks = tuple(
                _scaled(node, as_rect(each, drawn.size, "the rectangle"), drawn, now) for each in rules.mask
            )
        except ArgumentError as error:
            raise ConfigError(f"{node}: {error}") from None
        min_size = rules.min_size and max(1, round(rules.min_size * max(now.size) / max(drawn.size)))
        return Area(rules, now.size, bounds, masks, min_size, (follow.files, self.spec.preprocess))

    def _region(self, steps: Plan, name: RegionName, follow: FollowPlan | None) -> RegionPlan:
        spec, graph, output = self.spec, steps.graph, _named("follow" if follow else "categories", name)
        chain: list[Node] = [graph[output]]
        while not isinstance(chain[-1], ModelNode | InputNode | OperatorNode):
            chain.append(graph.producer(chain[-1]))
        if follow:
            node, classifier, labels = output, follow.classifier, follow.classifier.labels
        elif isinstance(model := chain[-1], ModelNode):
            node, classifier, labels = model.name, model.classifier, model.classifier.labels
        else:
            node, classifier, labels = chain[-2].name, self.classifiers[name], ()
        watched = (steps.source, footprint(graph, node)) if spec.gate.enabled else None
        identity = spec.regions[name], spec.preprocess, spec.reference_size, labels
        summarise = Summariser(*watched) if watched else None
        return RegionPlan(identity, node, output, classifier, labels, watched, summarise, follow)


def _add_finder(graph: Graph, name: str, follow: FollowPlan, after: Node) -> None:
    """The steps that make what a finder looks at. A user's function needs none."""
    steps = follow.detector.preprocess if follow.detector else ()
    if follow.area.rules.by_motion:
        steps = (
            Resize(grid_size(follow.area.bounds.size, follow.area.min_size)),
            Grayscale(),
            Cast("uint8", round=True),
        )
    for step in steps:
        after = graph.add(OperatorNode(f"{name}.{type(step).__name__.lower()}", step), after)
    graph.add(OutputNode(name), after)


def _named(kind: str, region: RegionName) -> str:
    return kind if region is None else f"{kind}[{region}]"


def _scaled(node: str, rect: tuple[int, int, int, int], drawn: Descriptor, now: Descriptor) -> Rect:
    """Scale a rectangle. Its edges are rounded, so that it still fits and neighbours still touch."""
    if drawn.size == now.size:
        return Rect(*rect)
    try:
        x, y, width, height = as_rect(rect, drawn.size, "the rectangle")
    except ArgumentError as error:
        raise ConfigError(f"node {node!r}: {error}") from None

    def span(start: int, length: int, axis: int) -> tuple[int, int]:
        low, high = (round(edge * now.size[axis] / drawn.size[axis]) for edge in (start, start + length))
        low = min(low, now.size[axis] - 1)
        return low, max(1, high - low)

    (x, width), (y, height) = span(x, width, 0), span(y, height, 1)
    return Rect(x, y, width, height)
