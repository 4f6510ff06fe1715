"""The `train` and `eval` commands."""

import gc
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import progress as bars

from streamproc.cli.flags import Flags, classifier_for, with_flags
from streamproc.cli.progress import interruptible
from streamproc.cli.reports import print_table, stdout
from streamproc.cli.terminal import plain, say, stderr
from streamproc.errors import ArgumentError

if TYPE_CHECKING:
    from streamproc.teaching.reading import Progress
    from streamproc.teaching.report import Report

MOST_LISTED = 10
MOST_COLUMNS = 12  # of a confusion matrix

Examples = Annotated[
    Path,
    typer.Argument(
        metavar="FOLDER", show_default=False, help="One subfolder a class, of pictures or short videos."
    ),
]
Html = Annotated[Path | None, typer.Option(metavar="PATH", help="Write a page that shows the mistakes.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@with_flags("logs")
def train(
    flags: Flags,
    folder: Examples,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="PATH", help="The .tflite file to write.")],
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="resnet18, dinov2-small, both, or your own model. By default, cross-validation chooses.",
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For your own backbone: teachable-machine, ultralytics or imagenet."
        ),
    ] = None,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Teach a model your own classes from a folder of examples, and say how well it does."""
    if preset and not backbone:
        raise ArgumentError("--preset is for a model of your own: give that with --backbone")

    def work(progress: "Progress") -> "Report":
        from streamproc import teaching
        from streamproc.models import ImageClassifier

        gc.freeze()  # the collector would walk all of Numba again and again, and once more at exit
        network = ImageClassifier(backbone, preset=preset, threads=1) if preset and backbone else backbone
        return teaching.train(folder, out, network, html=html, progress=progress)

    _print(_with_bar(work), as_json, html)
    say(f"Wrote {out}. To use it: streamproc run 0 --model {out}")


@with_flags("classifier", "logs")
def evaluate(flags: Flags, folder: Examples, html: Html = None, as_json: Json = False) -> None:
    """Measure any model on a labelled folder."""

    def work(progress: "Progress") -> "Report":
        from streamproc import teaching

        return teaching.evaluate(folder, classifier_for(flags, threads=1), html=html, progress=progress)

    _print(_with_bar(work), as_json, html)


def _with_bar(work: "Callable[[Progress], Report]") -> "Report":
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def progress(done: int, total: int) -> None:
            bar.update(
                task, description="Reading" if done < total else "Finishing", completed=done, total=total
            )
            if not stderr.is_terminal and done % 500 == 0:
                say(f"read {done} of {total} files")

        return interruptible(lambda: work(progress))


def _print(report: "Report", as_json: bool, html: Path | None) -> None:
    from streamproc.teaching.folder import first_few

    for note in report.notes:
        say(note, logging.WARNING)
    if as_json:
        print(json.dumps(report.to_dict()))
        return
    _lines(*report.details(), "")
    if report.accuracy is not None:
        print_table("Each row is a folder, and each column an answer", _confusion(report))
    doubted = [f"{mistake.example}: looks like {mistake.answer}" for mistake in report.mislabelled]
    _list("These may be mislabelled", doubted)
    _list("These are near copies", [first_few([each.name for each in group]) for group in report.duplicates])
    stdout.print(plain(report.headline(), "bold"), soft_wrap=True)
    if html:
        say(f"Wrote {html}")
    elif report.mistakes:
        say("To see the mistakes as pictures, add --html report.html")


def _confusion(report: "Report") -> list[dict[str, object]]:
    """With many classes, each row names only its commonest wrong answer. No label starts with a space."""
    rows = []
    for at, (label, counts) in enumerate(zip(report.labels, report.confusion, strict=True)):
        row: dict[str, object] = {"": label}
        if len(counts) <= MOST_COLUMNS:
            row |= {name: count or "." for name, count in zip(report.answers, counts, strict=True)}
        else:
            count, name = max(
                (count, name) for count, name in zip(counts, report.answers, strict=True) if name != label
            )
            row["most often taken for"] = f"{name} ({count})" if count else ""
        rows.append(row | {" right": f"{counts[at] / sum(counts):.0%}" if any(counts) else "too few"})
    return rows


def _list(title: str, items: list[str]) -> None:
    if items:
        stdout.print(plain(title, "bold"))
        more = [f"and {len(items) - MOST_LISTED} more"] if len(items) > MOST_LISTED else []
        _lines(*(f"  {item}" for item in items[:MOST_LISTED] + more), "")


def _lines(*lines: str) -> None:
    for line in lines:
        stdout.print(plain(line), soft_wrap=True)
