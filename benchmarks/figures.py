"""`make bench`: runs the benchmarks one after another, and writes docs/figures.md.

    python -m benchmarks.figures [SECTION ...]

With sections, such as `kernels` or `many-cameras`, it measures only those again and keeps the others.
"""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from benchmarks.figures_methods import INTRODUCTION, NOT_MEASURED, SECTIONS, Section
from benchmarks.timing import MISSED, hardware

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/figures.md"
LOSSES = "Where we lose"


def anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def output_of(command: str, section: Section) -> list[str]:
    """What a benchmark prints, less the line that names the machine."""
    print(f"\n$ python -m benchmarks.{command}", flush=True)
    folders = os.pathsep.join(str(Path(sys.prefix, name)) for name in section.installs)
    arguments = [sys.executable, "-um", *f"benchmarks.{command}".split()]
    environment = os.environ | {"PYTHONPATH": folders}
    with subprocess.Popen(arguments, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = [print(line, end="", flush=True) or line.rstrip() for line in process.stdout]
    if process.returncode:
        raise SystemExit(f"benchmarks.{command} failed, so its section stays as it was")
    return [line for line in lines if not line.startswith(hardware())]


def as_markdown(lines: list[str]) -> list[str]:
    """Tables stay tables, and other text keeps its columns."""
    blocks = []
    for kind, group in groupby(lines, lambda line: line[:1] == "|" if line else None):
        text = "\n".join(group)
        blocks += [] if kind is None else [text] if kind else [f"```text\n{text}\n```"]
    return blocks


def read_page() -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each section's text, and its losses. A page from another processor has none that may be kept."""
    if not PAGE.exists() or hardware() not in (page := PAGE.read_text(encoding="utf-8")):
        return {}, {}
    texts = dict(re.findall(r"(?ms)^## ([^\n]+)\n\n(.*?)\n*(?=^## |\Z)", page))
    losses: dict[str, list[str]] = {}
    for title, loss in re.findall(r"(?m)^- \[(.*?)\]\(#.*?\): (.*)", texts[LOSSES]):
        losses.setdefault(title, []).append(loss)
    return texts, losses


def write_page(texts: dict[str, str], losses: dict[str, list[str]]) -> None:
    titles = [section.title for section in SECTIONS if section.title in texts]
    listed = [f"- [{title}](#{anchor(title)}): {loss}" for title in titles for loss in losses.get(title, ())]
    parts = [
        "# Figures",
        INTRODUCTION.format(hardware=hardware()),
        f"## {LOSSES}",
        "\n".join(listed) or "Nowhere.",
    ]
    parts += [f"## {title}\n\n{texts[title]}" for title in titles]
    PAGE.write_text("\n\n".join([*parts, NOT_MEASURED]) + "\n", encoding="utf-8")


def main(chosen: list[str]) -> None:
    sections = {anchor(section.title): section for section in SECTIONS}
    if unknown := set(chosen) - sections.keys():
        raise SystemExit(f"there is no section {min(unknown)}: choose from {', '.join(sections)}")
    usual = [name for name, section in sections.items() if section.by_default]
    for section in map(sections.get, chosen or usual):
        lines = [line for command in section.commands for line in [*output_of(command, section), ""]]
        texts, losses = read_page()
        losses[section.title] = [line.removeprefix(MISSED) for line in lines if line.startswith(MISSED)]
        figures = as_markdown([line for line in lines if not line.startswith(MISSED)])
        commands = ", ".join(f"`{command}`" for command in section.commands)
        texts[section.title] = "\n\n".join([section.method, *figures, f"Benchmarks: {commands}."])
        write_page(texts, losses)


if __name__ == "__main__":
    main(sys.argv[1:])
