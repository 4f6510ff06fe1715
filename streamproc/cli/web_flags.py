"""What `--web` and `--edit` do to a configuration, which may have a browser view of its own."""

import logging
import os

from streamproc.config import edits
from streamproc.config.document import Document
from streamproc.sinks.web.sink import TOKEN_VARIABLE, Web

log = logging.getLogger(__name__)


def move_view(document: Document, address: str) -> None:
    """Serve one view, at this address. It keeps the other keys of the file's, and above all its token."""
    written = [(at, keys) for at, keys in edits.sinks_of_kind(document, "web") if isinstance(keys, dict)]
    at, keys = max(written, key=lambda view: view[1].get("token") is not None, default=((), {}))
    keys = {name: value for name, value in keys.items() if name not in ("host", "port")}
    if os.environ.get(TOKEN_VARIABLE) and keys.pop("token", None):
        log.warning("With --web, the view's token is %s, and not the one in the file", TOKEN_VARIABLE)
    unset = {name: document.unset[key] for name in keys if (key := (*at, name)) in document.unset}
    edits.add_sink(document, "web", keys | Web.long_form(address), "--web")
    for at, _ in edits.sinks_of_kind(document, "web"):  # or "${NAME}" itself would become the token
        document.unset |= {(*at, name): variable for name, variable in unset.items()}


def allow_editing(document: Document) -> None:
    """Let every view change regions. If there is none, serve one."""
    if not edits.sinks_of_kind(document, "web"):
        edits.add_sink(document, "web", {}, "--edit")
    edits.set_sink_keys(document, "web", lambda keys: _long_form(keys) | {"edit": True})


def _long_form(keys: object) -> dict[str, object]:
    return keys if isinstance(keys, dict) else {} if keys is None else Web.long_form(keys)
