"""One taught region, as the Teach panel shows and changes it. Its public methods may block."""

import base64
from functools import lru_cache
from pathlib import Path
from typing import Any

from streamproc.analysis.stream_info import Taught
from streamproc.errors import ArgumentError, SourceError
from streamproc.events import Rgb
from streamproc.frames.pictures import read_picture
from streamproc.images import encoded, shrunk, still
from streamproc.kernels import to_rgb
from streamproc.sources.locations import VIDEO_SUFFIXES
from streamproc.teaching.editing import FolderEditor, example_id
from streamproc.teaching.examples import Example
from streamproc.teaching.folder import folder_stamp
from streamproc.teaching.live import lesson_of
from streamproc.teaching.lost import LostFolderError, forget_examples
from streamproc.teaching.names import capture_stem, upload_stem
from streamproc.teaching.reading import frame_at
from streamproc.teaching.report import LEAST_SEPARATE
from streamproc.teaching.review import Review
from streamproc.web.moments import Moments
from streamproc.web.viewfinder import Sight, Viewfinder

MOST_PIXELS = 60_000_000  # of an upload
LONGEST_SIDE = 1280  # of a stored example

_THUMBNAIL_SIDE = 256
_NEAREST, _MOST_MISTAKES = 4, 60

Json = dict[str, Any]


class Classroom:
    def __init__(self, taught: Taught, followed: bool) -> None:
        self.folder, self.editor = taught.folder, FolderEditor(taught.folder)
        self.viewfinder, self.moments = Viewfinder(), Moments()
        self.followed = followed
        self.review = Review(lesson_of(taught.classifier))

    def update(self, taught: Taught) -> None:
        if (lesson := lesson_of(taught.classifier)) is not self.review.lesson:
            self.review = Review(lesson)

    def keep_present(self, tracks: list[int | None]) -> None:
        """These are in the newest frame. Once nobody is looking, it lets go of frames and of features."""
        if self.viewfinder.is_wanted():
            self.viewfinder.keep_present(tracks)
        elif self.viewfinder.in_use:
            self.viewfinder, self.review = Viewfinder(), Review(self.review.lesson)

    def live(self) -> Json:
        """What a capture would save now, with its answer: one picture, or one for each subject."""
        sights = [
            sight.result.to_dict()
            | {"age": sight.age, "jpeg": base64.b64encode(thumbnail(sight.crop())).decode()}
            for sight in self.viewfinder.sights.values()
        ]
        moments = [{"id": each.id, **each.result.to_dict()} for each in self.moments.offered]
        return {"followed": self.followed, "sights": sights, "moments": moments}

    def examples(self, known: str | None, failing: bool) -> Json:
        """The classes are left out if the viewer already has this `version` of the folder.

        `failing` is whether teaching from the folder is failing.
        """
        lesson, stamp = self.review.lesson, folder_stamp(self.folder)
        answer: Json = {
            "folder": str(self.folder),
            "version": str(hash((stamp, failing))),
            "learning": stamp != lesson.stamp and not failing,
            "failing": failing,
            "taught": lesson.head is not None,
        }
        if known != answer["version"]:
            try:
                found, answer["lost"] = self.editor.listing().files, False
            except LostFolderError:
                found, answer["lost"] = {}, True
            answer["classes"] = [
                {"label": label, "examples": [_describe(file) for file in files]}
                for label, files in found.items()
            ]
        return answer

    def start_again(self) -> None:
        """Take a lost folder for a new one, since its owner says that it was deleted on purpose."""
        forget_examples(self.folder)

    def report(self) -> Json:
        review = self.review
        report = review.report
        mistakes = [
            _refer_to(each.example) | {"label": each.label, "answer": each.answer, "sure": each.sure}
            for each in report.mistakes[:_MOST_MISTAKES]
        ]
        return {
            "accuracy": report.accuracy,
            "interval": report.interval,
            "judged": report.separate,
            "separate": list(review.separate.items()),
            "least_separate": LEAST_SEPARATE,
            "mistakes": mistakes,
            # The page words that one itself, from `separate`.
            "notes": [note for note in report.notes if not note.startswith("too few separate")],
        }

    def nearest(self, sight: Sight) -> list[Json]:
        return [
            _refer_to(each) | {"label": label} for each, label in self.review.nearest(sight.crop(), _NEAREST)
        ]

    def picture(self, id: str, time: float) -> bytes | None:
        """The thumbnail of a moment or an example."""
        if moment := next((each for each in self.moments.offered if each.id == id), None):
            return thumbnail(moment.rgb)
        try:
            return _thumbnail_of(file, id, time) if (file := self.editor.find(id)) else None
        except SourceError:
            return None

    def add(self, label: str, rgb: Rgb, timestamp: float) -> str:
        """It returns a token for `undo`, as the editor does."""
        token = self.editor.add(label, still(shrunk(rgb, LONGEST_SIDE)), capture_stem(timestamp))
        self.moments.settle_copies_of(rgb)
        return token

    def capture(self, label: str, sight: Sight) -> str:
        return self.add(label, sight.crop(), sight.result.timestamp)

    def upload(self, label: str, name: str, data: bytes) -> str:
        """It is stored upright, and without its tags, which may say where it was taken."""
        rgb = to_rgb(read_picture(data, name=name, most_pixels=MOST_PIXELS))
        return self.editor.add(label, still(shrunk(rgb, LONGEST_SIDE)), upload_stem(name), data)

    def label_moments(self, label: str, ids: list[str]) -> list[str]:
        if len(moments := [each for each in self.moments.offered if each.id in ids]) < len(set(ids)):
            raise ArgumentError("that picture is no longer kept")
        return [self.add(label, each.rgb, each.result.timestamp) for each in moments]


def thumbnail(rgb: Rgb) -> bytes:
    return encoded(shrunk(rgb, _THUMBNAIL_SIDE), ".jpg", 80)


@lru_cache(maxsize=256)
def _thumbnail_of(file: Path, version: str, time: float) -> bytes:
    return thumbnail(to_rgb(frame_at(file, time)))


def _describe(file: Path) -> Json:
    return {"id": example_id(file), "name": file.name, "video": file.suffix.lower() in VIDEO_SUFFIXES}


def _refer_to(example: Example) -> Json:
    return _describe(example.file) | {"time": example.time}
