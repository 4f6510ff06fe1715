"""What a pipeline does, or will do, as text or DOT."""

from contextlib import closing, nullcontext

from streamproc.analysis.plan import StreamPlan
from streamproc.analysis.scaling import named
from streamproc.errors import SourceError, choose
from streamproc.graph.printers import dot_lines, quote
from streamproc.runtime.supervisor import Models, Supervisor
from streamproc.sources import Source


def explain(supervisor: Supervisor, format: str) -> str:
    as_text, loaded = choose("format", format, ("text", "dot")) == "text", Models()
    blocks = []
    for number, name in enumerate(supervisor.draft.spec.streams):
        source, plan = _planned(supervisor, name, loaded)
        sinks = ", ".join(output.name for output in supervisor.draft.outputs(plan.spec)) or "none"
        settings = "\n".join([*_settings(plan, source), f"sinks: {sinks}"])
        if as_text:
            blocks.append(f"{settings}\n\n{plan.steps}")
        else:
            lines = [f"label={quote(settings)};", *dot_lines(plan.steps.graph, f"{number}:")]
            blocks += [f"  subgraph cluster_{number} {{", *(f"    {line}" for line in lines), "  }"]
    return "\n\n".join(blocks) if as_text else "\n".join(["digraph streamproc {", *blocks, "}"])


def _planned(supervisor: Supervisor, name: str, loaded: Models) -> tuple[Source, StreamPlan]:
    """A running stream's source and plan. Before a run, a second source is opened to plan for."""
    draft = supervisor.draft
    spec, source = draft.spec.streams[name], draft.sources[name]
    shown = source.name if name == "main" else f"{name} ({source.name})"
    if stream := supervisor.streams.get(name):
        if not stream.plan:
            raise SourceError(f"{shown} has given no frame yet, so it has no plan")
        return source, stream.plan
    with closing(draft.new_source(spec.source)) if draft.frames is None else nullcontext(source) as source:
        source.patient = False
        descriptor = source.open()
    if descriptor is None:
        raise SourceError(f"{shown} is not up, so its size and format are unknown")
    planner = supervisor.planner(draft, spec, source, loaded)
    return source, planner.plan(descriptor, descriptor, source.substream)


def _settings(plan: StreamPlan, source: Source) -> list[str]:
    spec, blocks = plan.spec, plan.spec.backpressure(source.live)
    policy = "block, size {} (nothing is dropped)" if blocks else "latest, size {} (the newest frame wins)"
    lines = [f"stream {spec.name}: {source.name}", f"queue: {policy.format(spec.queue_length(source.live))}"]
    if plan.main:
        fine = [named("region", name) for name, each in plan.regions.items() if each.output in plan.detailed]
        lines.append(f"substream: watched; the main stream is decoded for {', '.join(['pictures', *fine])}")
    if spec.reference_size:
        lines.append("regions and crops: drawn on {}x{}".format(*spec.reference_size))
    if spec.max_fps:
        lines.append(f"rate: at most {spec.max_fps:g} fps")
    if (gate := spec.gate).enabled:
        lines.append(f"gate: reuse for up to {gate.max_age:g} s, until a cell changes by {gate.threshold:g}")
    for name, region in plan.regions.items():
        if finder := region.finder:
            rules, classifier = finder.zones[name].rules, region.classifier
            first = finder.detectors[-1].name if finder.detectors else rules.finder
            steps = [*(["motion"] if rules.is_built_in else []), getattr(first, "__name__", first)]
            steps.append(f"up to {rules.max_subjects} subjects")
            steps += ["a square around each", *classifier.preprocess, classifier.name] if classifier else []
            lines.append(f"{named('follow', name)}: {' > '.join(map(str, steps))}")
    lines += (
        f"line {name}: {' to '.join(f'{x:g},{y:g}' for x, y in ends)}" for name, ends in plan.lines.items()
    )
    if (state := spec.state).enabled:
        lines.append(f"state: enter {state.enter:g}, exit {state.floor:g}, hold {state.hold:g} s")
    return lines
