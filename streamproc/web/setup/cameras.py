"""The first step: a camera is tried, and only one that has given a picture can be saved."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from aiohttp import web

from streamproc.config.document import VARIABLE
from streamproc.config.edits import Edit, edited
from streamproc.errors import ArgumentError, StreamprocError
from streamproc.pipeline import cameras as edits
from streamproc.pipeline.home import Secret, Written, cameras, filled_in, fingerprint
from streamproc.pipeline.trying_sources import NoPicture
from streamproc.sources.addresses import url_scheme
from streamproc.sources.locations import VIDEO_SUFFIXES
from streamproc.sources.makes import MAKES, SCHEMES, recognised
from streamproc.sources.videos import is_self_contained_video
from streamproc.web.panel import View, checked_name, json_fields, json_response
from streamproc.web.setup.camera_form import Finder, Form, Found, Source, form_of, local_cameras
from streamproc.web.setup.step import Setup, Step

MOST_VIDEO_BYTES = 500_000_000
_MOST_TRIALS = 16  # that can still be saved
_STALE = "that camera has been changed somewhere else meanwhile: close this, and look again"


class CameraStep(Step):
    name = "cameras"

    def __init__(self, view: View, setup: Setup) -> None:
        super().__init__(view, setup)
        self._trials: dict[str, Found] = {}

    def describe(self, data: Any) -> Any:
        stored = self.home.secrets.values()
        return [
            {
                "name": name,
                "revision": fingerprint(edits.source_of(data, name).get("uri")),
                "form": form_of(source) if (source := _known(data, name, stored)) else {"kind": "other"},
                "alerts": len(edits.rules_lost_with(data, name)),
            }
            for name in cameras(data)
        ]

    def routes(self) -> Iterable[web.RouteDef]:
        yield web.get("/setup/cameras/choices", self._choices)
        yield web.get("/setup/cameras/picture", self._picture)
        yield self.writing("/setup/cameras/try", self._try)
        yield self.writing("/setup/cameras/save", self._save)
        yield self.writing("/setup/cameras/remove", self._remove)
        yield self.uploading("/setup/cameras/video", VIDEO_SUFFIXES, MOST_VIDEO_BYTES, _check_video)

    async def _choices(self, request: web.Request) -> web.Response:
        makes = [
            {"kind": kind, "title": make.title, "user": make.user, "advice": make.advice}
            | {"has_channels": make.has_channels, "has_login": make.scheme == "rtsp"}
            for kind, make in MAKES.items()
        ]
        video = {"suffixes": sorted(VIDEO_SUFFIXES), "most_bytes": MOST_VIDEO_BYTES}
        local = await self.view.threads.run("devices", local_cameras)
        return json_response({"makes": makes, "local": local, "video": video})

    async def _try(self, request: web.Request) -> web.Response:
        """Answer with a trial that can be saved, or with the reason why there is no picture."""
        camera, *texts = await json_fields(
            request, camera=str | None, **dict.fromkeys(Form._fields, str | None)
        )
        try:
            found = await self.view.threads.run(
                "trials", self._find, Form(*(each or "" for each in texts)), camera
            )
        except NoPicture as error:
            return json_response(
                {"problem": self.plain(error), "cause": error.cause, "fingerprint": error.fingerprint}
            )
        except StreamprocError as error:
            raise ArgumentError(self.plain(error)) from None
        self._trials = dict([*self._trials.items(), (trial := secrets.token_hex(8), found)][-_MOST_TRIALS:])
        has_substream = "substream" in found.source
        return json_response(
            {"trial": trial, "size": found.sample.size, "substream": has_substream, "note": found.note}
        )

    def _find(self, form: Form, camera: str | None) -> Found:
        stored, kept = Source(), Source()
        if camera is not None:
            if camera not in cameras(data := self.home.read()):
                raise ArgumentError(_STALE)
            known = _known(data, camera, self.home.secrets.values())
            stored = known if form_of(known or {"uri": ""}).get("scheme") in SCHEMES else {}
            kept = {
                key: value
                for key, value in edits.kept_keys(data, camera).items()
                if not isinstance(value, Written)
            }
        return Finder(self.home, form, stored, kept).find()

    async def _picture(self, request: web.Request) -> web.Response:
        if not (found := self._trials.get(request.query.get("trial", ""))):
            raise web.HTTPNotFound
        return web.Response(body=found.sample.jpeg, content_type="image/jpeg")

    async def _save(self, request: web.Request) -> web.Response:
        """Add a camera, or change the one that is named `camera`. A new name alone needs no trial."""
        typed, old, revision, trial = await json_fields(
            request, name=str, camera=str | None, revision=str | None, trial=str | None
        )
        name, found = checked_name(typed, "camera"), self._trials.get(trial or "")

        def build(data: Any) -> Iterator[Edit]:
            if not found and (trial or old is None):
                raise ArgumentError("that picture is too old: show a new one, and then save")
            if found and not url_scheme(found.source["uri"]) and "loop" in found.source:
                self.home.uploads.named(found.source["uri"])
            if found and old is None:
                yield from edits.added(data, name, _private(found.source, name), found.sample.size)
                return
            if old not in cameras(data) or fingerprint(edits.source_of(data, old).get("uri")) != revision:
                raise ArgumentError(_STALE)
            if name != old:
                yield from (renaming := list(edits.with_name(data, old, name)))
                data = edited(data, *renaming)
            if found:
                yield from edits.with_source(data, name, _private(found.source, name), found.sample.size)

        def around() -> AbstractContextManager[None]:
            is_renamed = old not in (None, name) and name not in self.view.streams.by_name
            return self.view.run.alerts.renaming((old, None), (name, None)) if is_renamed else nullcontext()

        return await self.change(request, build, around)

    async def _remove(self, request: web.Request) -> web.Response:
        (camera,) = await json_fields(request, camera=str)
        return await self.change(
            request, lambda data: edits.removed(data, camera) if camera in cameras(data) else ()
        )


def _check_video(path: Path) -> dict[str, Any]:
    if not is_self_contained_video(path):
        raise ArgumentError("that file is damaged, or is not a video")
    return {}


def _known(data: Any, camera: str, stored: dict[str, str]) -> Source:
    """A camera's source in the clear, or nothing if a part of it comes from the environment."""
    source = {key: value for key, value in edits.source_of(data, camera).items() if value is not None}
    for key, value in source.items():
        if isinstance(value, Written):
            if any(name not in stored for doubled, name in VARIABLE.findall(value) if not doubled):
                return {}
            source[key] = filled_in(value, stored)
    return source if "uri" in source else {}


def _private(source: Source, camera: str) -> Source:
    """Any part of an address may be a key, unless it is a make's and has no login."""
    uri = source["uri"]
    if not url_scheme(uri) or ("@" not in uri + source.get("substream", "") and recognised(uri)):
        return source
    hints = {"uri": f"{camera} url", "substream": f"{camera} substream"}
    return {key: Secret(value, hints[key]) if key in hints else value for key, value in source.items()}
