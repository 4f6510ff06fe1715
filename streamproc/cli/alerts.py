"""The command that sends a test message to each destination."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.cli import progress, reports
from streamproc.cli.flags import Flags, document_for, with_flags
from streamproc.cli.terminal import plain, say
from streamproc.errors import ArgumentError, SourceError, StreamprocError

if TYPE_CHECKING:
    from streamproc.analysis.spec import StreamSpec
    from streamproc.events import Rgb

CAMERA_SECONDS = 5.0  # the wait for its picture

_PICTURES = {
    "whole": "delivered, with the picture",
    "smaller": "delivered, with a smaller picture, since the first was refused",
    "refused": "delivered without the picture, which was refused",
    None: "delivered",
}


@with_flags("logs", also="--notify --webhook")
def try_alerts(
    flags: Flags,
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="A YAML pipeline, or a source.")] = None,
) -> None:
    """Send a test message, with a picture, to each destination, and print how each took it.

    The pipeline may be running meanwhile.
    """
    from streamproc import images
    from streamproc.config.specs import read_spec
    from streamproc.pipeline.trying_alerts import send_tests

    spec = read_spec(document_for(file or "demo", flags))

    def picture_of(stream: str) -> bytes | None:
        picture = _camera_picture(spec.streams[stream]) if file else None
        return None if picture is None else images.still(picture)

    def send() -> list[str | None]:
        failures = []
        for trial in send_tests(spec, picture_of):
            outcome = f"FAILED: {trial.failure}" if trial.failure else _PICTURES[trial.picture]
            reports.stdout.print(plain(f"{trial.destination}: {outcome}"), soft_wrap=True)
            failures.append(trial.failure)
        return failures

    if not (failures := progress.interruptible(send)):
        raise ArgumentError(
            "there is nowhere to send a test: give a file that has a notify, webhook, mqtt or command sink, "
            "or add --notify URL or --webhook URL"
        )
    if any(failures):
        raise typer.Exit(1)


def _camera_picture(stream: "StreamSpec") -> "Rgb | None":
    """It is preprocessed as an event's is, since a crop may be there to keep something private."""
    from streamproc import ops
    from streamproc.pipeline.trying_sources import first_picture
    from streamproc.sources import make_source

    scaling = [ops.Resize(size, "stretch")] if (size := stream.reference_size) else []
    steps = [*scaling, *stream.preprocess, ops.Cast("uint8", round=True), ops.Rgb()]
    try:
        if (source := make_source(stream.source)).once:
            raise SourceError(f"{source.name} can be read only once")
        if (picture := first_picture(source, ops.ImageProcessor(steps).process, CAMERA_SECONDS)) is None:
            raise SourceError(f"none came within {CAMERA_SECONDS:g} s")
    except StreamprocError as error:
        say(f"The test has a drawn picture, not the camera's: {error}", logging.WARNING)
        return None
    return picture
