"""Step 2 of the Set up tab: the questions that are asked of each camera."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.config.checking import check
from streamproc.config.edits import Edit, value_at
from streamproc.config.schema import StreamKeys
from streamproc.config.specs import classifiers
from streamproc.errors import ArgumentError, NotAClassifierError, StreamprocError
from streamproc.history.store import Json
from streamproc.models.labels.coco import GROUPS
from streamproc.names import plain
from streamproc.pipeline.home import cameras, fingerprint
from streamproc.pipeline.mentions import What, names_at, renamed, rules_about
from streamproc.web.panel import checked_name, json_fields
from streamproc.web.setup.forms import read_form
from streamproc.web.setup.question_edits import CameraEdits, Question, refuse_while_used
from streamproc.web.setup.step import Step

MOST_MODEL_BYTES = 500_000_000  # of an upload, and of what a ZIP holds
_MOST_FORM_BYTES = 200_000  # enough for a model's labels
_MOST_STATES = 32  # that a new question begins with
_STALE = "that question has been changed somewhere else meanwhile"


class _Found(NamedTuple):
    camera: str
    what: What
    name: str


class QuestionStep(Step):
    name = "questions"

    def routes(self) -> Iterable[web.RouteDef]:
        yield self.writing("/setup/questions/save", self._save, _MOST_FORM_BYTES)
        yield self.writing("/setup/questions/remove", self._remove)
        yield self.uploading("/setup/questions/model", {".tflite", ".onnx", ".zip"}, MOST_MODEL_BYTES, _model)

    def describe(self, data: Any) -> list[Json]:
        """The questions in force. One with no id is inherited or has no name, so the page leaves it alone."""
        ids, found = {each: id for id, each in _written(data).items()}, []
        for camera, stream in self._in_force().items():
            if served := self.view.streams.by_name.get(camera):
                for what, name, about in _questions(stream, served.info):
                    id = ids.get(_Found(camera, what, name or ""))
                    found.append({"id": id, "camera": camera, "what": what, "name": name} | about)
        return found

    async def _save(self, request: web.Request) -> web.Response:
        question = await read_form(request, Question)
        name, afterwards = checked_name(question.name, "question"), ExitStack()
        states = [] if question.id else _class_names(question)

        def build(data: Any) -> Iterator[Edit]:
            edits, size = self._edits(data, question.camera), self._info(question.camera).drawn_on
            if not size:
                raise ArgumentError("this camera has given no picture yet")
            old = self._find(data, question.id) if question.id else None
            if old and old[:2] != (question.camera, question.what):
                raise ArgumentError("a question cannot change between an area and a line: add a new one")
            stream = self._in_force()[question.camera]
            if name != (old and old.name) and name in {*stream.regions, *stream.lines}:
                raise ArgumentError(f"this camera already has a question named “{name}”")
            if question.kind == "subjects":
                _keep_subjects(
                    data, question, [*stream.lines] if question.line else [old.name] if old else []
                )
            if old and name != old.name:
                yield from renamed(data, *old, name)
                edits.rename(old.what, old.name, name)
                afterwards.enter_context(
                    self.view.run.alerts.renaming((old.camera, old.name), (old.camera, name))
                )
            if not old:
                edits.keep_whole_picture(size)
                edits.fix_size(size)
            file = question.model and self.home.uploads.named(question.model)
            if question.kind == "states" and not old:
                file = self._new_folder(name)
                afterwards.enter_context(_then_add_classes(self.home.folder / file, states))
            if question.line:
                edits.set_line(question, name)
            else:
                edits.set_region(question, name, file)
            yield from edits.finished()

        return await self.change(request, build, around=lambda: afterwards)

    async def _remove(self, request: web.Request) -> web.Response:
        (id,) = await json_fields(request, id=str)

        def build(data: Any) -> Iterator[Edit]:
            old = self._find(data, id)
            refuse_while_used(len(rules_about(data, *old)), f"“{old.name}”")
            edits = self._edits(data, old.camera)
            edits.remove(old.what, old.name)
            yield from edits.finished()

        return await self.change(request, build)

    def _in_force(self) -> dict[str, StreamKeys]:
        assert self.view.editor
        return check(self.view.editor.document, has_source=True).each_stream()

    def _info(self, camera: str) -> StreamInfo:
        return self.view.streams.named(camera).info

    def _edits(self, data: Any, camera: str) -> CameraEdits:
        if camera not in cameras(data) or not (stream := self._in_force().get(camera)):
            raise ArgumentError(f"there is no longer a camera named “{camera}”")
        return CameraEdits(data, cameras(data)[camera], stream)

    def _find(self, data: Any, id: str) -> _Found:
        if found := _written(data).get(id):
            return found
        raise ArgumentError(_STALE)

    def _new_folder(self, name: str) -> str:
        """It is one that holds nothing, so that no two questions share their classes."""
        infos = [each.info for each in self.view.streams.by_name.values()]
        used = {taught.folder.name.casefold() for info in infos for taught in info.taught.values()}
        stem = plain(name.lower().replace(" ", "-")).strip("_-") or "states"
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        free = (n for n in names if n not in used and not os.path.lexists(self.home.folder / "examples" / n))
        return f"examples/{next(free)}"


def _written(data: Any) -> dict[str, _Found]:
    """The questions that are a camera's own, by an id that changes whenever they do."""
    found = {}
    for camera, home in cameras(data).items():
        for what in list[What](["region", "line"]):
            for name, value in (value_at(data, (*home, f"{what}s")) or {}).items():
                found[fingerprint([camera, what, name, value])] = _Found(camera, what, name)
    return found


def _questions(stream: StreamKeys, info: StreamInfo) -> Iterator[tuple[What, str | None, Json]]:
    for name in info.regions:
        if part := stream.regions.get(name or ""):
            yield "region", name, {"rect": part.rect, "polygon": part.polygon} | _asks(stream, info, name)
        elif not stream.regions and (stream.classifier.is_asked_for or (info.followed and not stream.lines)):
            yield "region", name, _asks(stream, info, name)
    for name, line in stream.lines.items():
        yield "line", name, {"line": line} | _asks(stream, info, None)


def _asks(stream: StreamKeys, info: StreamInfo, region: str | None) -> Json:
    """Its kind, its settings, and the `states` that an alert can wait for."""
    follow, classifier = stream.followed().get(region), classifiers(stream)[region]
    labels = info.states[region].labels if region in info.states else None
    about = {"followed": bool(follow), "states": [*dict.fromkeys(labels or ())]}
    if classifier.teach:
        from streamproc.teaching.editing import FolderEditor

        examples = {}
        with suppress(StreamprocError):  # the page's header says what is wrong with the folder
            listing = FolderEditor(classifier.teach).listing()
            examples = {label: len(files) for label, files in listing.files.items()}
        return about | {"kind": "states", "states": [*examples], "examples": examples}
    if not follow or follow.by_motion or classifier.is_asked_for:
        return about | {"kind": "classifier", "model": _file(classifier.model), "preset": classifier.preset}
    if follow.is_built_in and follow.allow:
        return about | {"kind": "subjects", "subjects": follow.allow, "states": follow.allow}
    return about | {"kind": "detector", "model": _file(follow.finder)}


def _file(model: object) -> str:
    return Path(str(model)).name


def _keep_subjects(data: Any, question: Question, names: list[str]) -> None:
    """Refuse to stop looking for what an alert about one of these regions or lines waits for."""
    kept = {*question.subjects, *(member for each in question.subjects for member in GROUPS.get(each, ()))}
    for sink in (sink for name in names for sink in rules_about(data, question.camera, question.what, name)):
        (kind,) = value_at(data, sink)
        if {*names_at(data, (*sink, kind, "when", question.what))} & {*names}:
            for state in {*names_at(data, (*sink, kind, "when", "state"))} - kept - {"unknown"}:
                if kept.isdisjoint(GROUPS.get(state, ())):
                    refuse_while_used(1, f"“{state}”")


def _class_names(question: Question) -> list[str]:
    if question.kind != "states":
        return []
    from streamproc.teaching.names import class_name

    if not 2 <= len(question.states) <= _MOST_STATES:
        raise ArgumentError(f"name 2 to {_MOST_STATES} states, such as open and closed")
    names: list[str] = []
    for typed in question.states:
        names.append(class_name(typed, names))
    return names


@contextmanager
def _then_add_classes(folder: Path, names: list[str]) -> Iterator[None]:
    from streamproc.teaching.editing import FolderEditor

    yield
    for name in names:
        FolderEditor(folder).add_class(name)


def _model(path: Path) -> Json:
    """Load an upload, to learn whether it is a classifier or a detector, and whether it names its classes."""
    from streamproc.models import ImageClassifier
    from streamproc.models.detector import Detector

    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_MODEL_BYTES:
            raise ArgumentError(f"that ZIP holds more than {MOST_MODEL_BYTES // 1_000_000} MB")
    try:
        kind, labels = "classifier", ImageClassifier(path, threads=1).labels
    except NotAClassifierError:
        kind, labels = "detector", Detector(path).labels
    return {"kind": kind, "classes": len(labels), "named": not all(map(str.isdigit, labels))}
