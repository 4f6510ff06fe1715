"""What `--web` and `--edit` do to a configuration, which may have a browser view of its own."""

import logging
import os

from streamproc.config import edits
from streamproc.config.document import Document
from streamproc.config.web_schema import TOKEN_VARIABLE, Web

log = logging.getLogger(__name__)


def move_view(document: Document, address: str) -> None:
    """Serve one view, at this address. It keeps the other keys of the file's, and above all its token."""
    variable = bool(os.environ.get(TOKEN_VARIABLE))
    if variable and any(_long_form(keys).get("token") for _, keys in edits.sinks_of_kind(document, "web")):
        log.warning("With --web, the view's token is %s, and not the one in the file", TOKEN_VARIABLE)
    edits.set_sink(document, "web", Web.long_form(address), "--web", ["host", *["token"] * variable])


def allow_editing(document: Document) -> None:
    """Let every view change regions. If there is none, serve one."""
    if not edits.sinks_of_kind(document, "web"):
        edits.set_sink(document, "web", {}, "--edit")
    edits.set_sink_keys(document, "web", lambda keys: _long_form(keys) | {"edit": True})


def _long_form(keys: object) -> dict[str, object]:
    return keys if isinstance(keys, dict) else {} if keys is None else Web.long_form(keys)
