"""A report as one HTML page, with its pictures inside it and no scripts."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from html import escape
from pathlib import Path

from streamproc.errors import SourceError
from streamproc.images import encoded, fitted, resized
from streamproc.kernels import to_rgb
from streamproc.teaching.examples import Example
from streamproc.teaching.reading import frame_at
from streamproc.teaching.report import Mistake, Report
from streamproc.teaching.saving import save

MOST_MISTAKES, MOST_GROUPS, MOST_COPIES = 120, 12, 6  # that are shown as pictures

_BOX = 200, 160
# An earlier report is recognised by this, so it must not change.
_OPENING = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
"""
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
.headline { font-size: 1.25rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; overflow-wrap: normal }
th, td { padding: .35rem .8rem; text-align: right; border: 1px solid #8884 }
.right { background: #2a93 } .wrong { background: #e434; font-weight: bold }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem; margin: 1rem 0 }
figure { width: 200px; margin: 0; font-size: .9rem }
img { display: block; width: 200px; height: 160px; object-fit: contain; background: #8882 }
small { opacity: .75 }
"""


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return start.startswith(_OPENING.encode()) and b'<p class="headline">' in start


def write_page(report: Report, path: Path, folder: Path) -> None:
    title = escape(f"{report.model.name} on {folder}" if report.model else str(folder))
    head = f"{_OPENING}<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>"
    save(path, "\n".join([head, *_sections(report), "</html>"]).encode(errors="replace"))


def _sections(report: Report) -> Iterator[str]:
    yield f'<p class="headline">{escape(report.headline())}</p>'
    yield from (f"<p>{escape(line)}</p>" for line in report.details())
    if report.notes:
        yield "<ul>" + "".join(f"<li>{escape(note)}</li>" for note in report.notes) + "</ul>"
    if report.accuracy is not None:
        yield "<h2>Answers for each class</h2>" + _confusion(report)
    yield from _mistakes("These may be in the wrong folder", report.mislabelled)
    others = [mistake for mistake in report.mistakes if not mistake.sure]
    yield from _mistakes("Other mistakes" if report.mislabelled else "Mistakes", others)
    if report.duplicates:
        yield _heading("Groups of near copies", len(report.duplicates), MOST_GROUPS)
        for group in report.duplicates[:MOST_GROUPS]:
            yield f"<p>{len(group)} files that count as one example:</p>"
            yield _gallery((example, "") for example in group[:MOST_COPIES])


def _confusion(report: Report) -> str:
    rows = ["<tr><th>folder ↓ &ensp; answer →" + "".join(f"<th>{escape(name)}" for name in report.answers)]
    for row, (label, counts) in enumerate(zip(report.labels, report.confusion, strict=True)):
        kinds = ["" if not n else "right" if column == row else "wrong" for column, n in enumerate(counts)]
        cells = "".join(f'<td class="{kind}">{n or ""}' for kind, n in zip(kinds, counts, strict=True))
        rows.append(f"<tr><th>{escape(label)}{cells}")
    return f'<div class="wide"><table>{"".join(rows)}</table></div>'


def _mistakes(title: str, mistakes: list[Mistake]) -> Iterator[str]:
    if mistakes:
        yield _heading(title, len(mistakes), MOST_MISTAKES)
        shown = mistakes[:MOST_MISTAKES]
        yield _gallery(
            (m.example, f"{escape(m.label)}, taken for <b>{escape(m.answer)}</b><br>") for m in shown
        )


def _heading(title: str, count: int, most: int) -> str:
    return f"<h2>{title} ({count if count <= most else f'the first {most} of {count}'})</h2>"


def _gallery(figures: Iterable[tuple[Example, str]]) -> str:
    """Each example has a caption in HTML."""
    cells = (
        f"<figure>{_picture(example)}<figcaption>{caption}<small>{escape(str(example))}</small></figcaption></figure>"
        for example, caption in figures
    )
    return f'<div class="pictures">{"".join(cells)}</div>'


def _picture(example: Example) -> str:
    with suppress(SourceError):  # it may have gone since
        rgb = to_rgb(frame_at(example.file, example.time))
        jpeg = encoded(resized(rgb, fitted((rgb.shape[1], rgb.shape[0]), _BOX)), ".jpg", 80)
        return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
    return ""
