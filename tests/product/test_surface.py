"""The public surface is a promise. Add to surface.txt freely; never change or remove one of its lines.

To add: python -m tests.product.test_surface > tests/product/surface.txt
"""

import dataclasses
import enum
import inspect
import re
from pathlib import Path

import typer

import streamproc as sp
from streamproc.cli.commands import app
from streamproc.config.checking import sections_in
from streamproc.config.schema import Config
from tests.support import ROOT


def parameters(name, function):
    """One line each, with its position unless it is keyword-only, so that adding one changes no line."""
    yield f"{name}()"
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(listed):
        default = (
            "" if p.default is p.empty else "=" + re.sub(r"<function (\w+) at \w+>", r"\1", repr(p.default))
        )
        yield f"{name}({'*' if p.kind is p.KEYWORD_ONLY else position}: {p.name}{default})"


def members(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            if value is not sp and member in sp.__all__:
                yield f"{name}.{member}"
                continue
            yield from members(f"{name}.{member}", getattr(value, member))
    elif inspect.isfunction(value):
        yield from parameters(name, value)
    elif inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("streamproc")]
        if issubclass(value, enum.Enum):
            yield from (f"{name}.{key} = {member.value}" for key, member in value.__members__.items())
        elif issubclass(value, Exception):
            yield from (f"{name} is {base.__name__}" for base in value.__mro__[:-3])
        elif not getattr(value, "_is_protocol", False):
            yield from parameters(name, value)
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        for key in sorted({*fields, *(key for base in ours for key in vars(base))}):
            if not key.startswith("_") and key not in {"fold", *getattr(value, "__members__", ())}:
                member = getattr(value, key, None)
                yield from (
                    parameters(f"{name}.{key}", member) if inspect.isroutine(member) else [f"{name}.{key}"]
                )
    else:
        yield name


def keys(prefix, section):
    for name, field in section.model_fields.items():
        plain = isinstance(field.default, int | float | str)
        yield f"yaml {prefix}{name}" + (f" = {field.default}" if plain else "")
        if name != "streams":
            for inner in sections_in(field.annotation):
                yield from keys(f"{prefix}{name}.", inner)


def surface():
    yield from members("sp", sp)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"streamproc {name} {' '.join(parameter.opts)}" for parameter in command.params)
        yield f"streamproc {name}"
    yield from keys("", Config)
    table = (ROOT / "docs/browser.md").read_text()
    yield from (f"route {route}" for route in re.findall(r"^\| `(/[\w.]+)", table, re.MULTILINE))
    yield from (f"metric {name}" for name in re.findall(r"^\| `(streamproc_\w+)", table, re.MULTILINE))


def test_the_surface_is_the_promised_one():
    promised, found = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert not promised - found, "these promises are broken"
    assert not found - promised, "these are new: add them to surface.txt, or make them private"


def test_every_promised_route_and_metric_is_served(model):
    from urllib.request import urlopen

    from tests.support.rtsp import free_port

    promised = [line.split() for line in Path(__file__).with_name("surface.txt").read_text().splitlines()]
    port = free_port()
    with sp.Pipeline(
        {"source": {"uri": "synthetic", "size": "64x48"}, "classifier": model, "sinks": [{"web": port}]}
    ) as pipeline:
        next(r for r in pipeline if r.frame > 5)
        for route in (words[1] for words in promised if words[0] == "route"):
            with urlopen(f"http://127.0.0.1:{port}{route}", timeout=60) as response:
                assert response.read(1)
        with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as response:
            metrics = response.read().decode()
    assert all(words[1] in metrics for words in promised if words[0] == "metric")


if __name__ == "__main__":
    print(*surface(), sep="\n")
