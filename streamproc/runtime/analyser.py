"""Turns a stream's finished jobs into results. It alone changes the targets' answers and states."""

import logging
import time
from collections.abc import Mapping

from streamproc.analysis.gate import Need
from streamproc.analysis.spec import RegionName
from streamproc.analysis.target import Target
from streamproc.errors import in_words
from streamproc.events import Result
from streamproc.runtime.job import Job
from streamproc.runtime.painter import Painter
from streamproc.runtime.route import Route
from streamproc.runtime.warnings import Warnings

LASTING_SECONDS = 1.0  # for which every frame must fail before a live stream counts as offline


class Analyser:
    """Its lane calls it one job at a time, in the order of capture. Only `drop` comes out of turn."""

    def __init__(self, route: Route, painter: Painter) -> None:
        self._route, self._painter = route, painter
        self._targets: Mapping[RegionName, Target] = {}  # of the last job
        self._failing_since: float | None = None
        self._warnings = Warnings()

    def finish(self, job: Job) -> None:
        route, self._targets = self._route, job.targets
        try:
            if job.error:
                raise job.error
            if job.skipped or route.ended or not (results := self._results(job)):
                route.meter.count("dropped")
            else:
                self._failing_since = None
                route.meter.time(job.stages)
                route.publish(results, job.evidence)
        except BaseException as error:
            for region in job.due:  # no older answer may stand in for this frame's
                job.targets[region].forget_answer()
            if (job.live or job.number < route.first_current) and isinstance(error, Exception):
                self.skip(error)
            else:
                route.meter.count("dropped")
                route.end(error)
        if job.backpressure and not route.ended:
            self._painter.paint(job)

    def drop(self, job: Job, successor: Job | None) -> None:
        """The gate took this frame as classified, so the next frame is classified in its place."""
        self._route.meter.count("dropped")
        for region, need in job.due.items():
            if successor and not successor.skipped and region in successor.targets:
                successor.require(region, need)
            else:
                job.targets[region].reset_gate()

    def skip(self, error: Exception) -> None:
        """A live stream outlasts a bad frame. While every frame is bad, it is offline."""
        route, now = self._route, time.monotonic()
        route.meter.count("dropped")
        self._failing_since = self._failing_since or now
        lasting = now - self._failing_since >= LASTING_SECONDS
        if lasting or not route.has_worked:
            route.error = error  # raised at the end, unless a later frame succeeds
        if lasting:
            self.lose_source(in_words(error))
        else:
            self._warnings.log(logging.WARNING, "%s skipped a frame: %s", route, in_words(error))

    def start_afresh(self) -> None:
        """What was seen says nothing of what comes next."""
        for target in self._targets.values():
            target.restart()

    def lose_source(self, reason: str) -> None:
        self.start_afresh()
        self._route.go_offline(reason)

    def _results(self, job: Job) -> list[Result]:
        """There are none if a region would reuse the answer of a frame that failed."""
        answers = {name: job.answers.get(name, target.answer) for name, target in job.targets.items()}
        spec, results = job.plan.spec, []
        latency_ms = round(1000 * (time.monotonic() - job.clock), 3)
        for region, target in job.targets.items():
            if (answer := answers[region]) is None:
                continue
            target.update(
                job.plan.regions[region], spec.state, answer, job.time, job.due.get(region) is Need.STALE
            )
            result = Result(
                stream=spec.name,
                source=job.source,
                region=region,
                frame=job.number,
                time=round(job.time, 6),
                timestamp=round(job.timestamp, 6),
                latency_ms=latency_ms,
                reused=region not in job.answers,
                state=target.label,
                categories=list(answer.categories),
                state_score=target.score,
            )
            results.append(result)
        return results if len(results) == len(answers) else []
