"""The `web` key."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from streamproc.settings.section import Section
from streamproc.settings.values import Port

TOKEN_VARIABLE = "STREAMPROC_TOKEN"


class Web(Section):
    """The browser view, its routes and /metrics."""

    lone = "port"

    port: Port = 8080
    host: str = "127.0.0.1"
    token: Annotated[str | None, Field(repr=False)] = None
    """Required on any address but loopback. By default it is the environment's STREAMPROC_TOKEN."""
    edit: bool = False
    """Let the page change regions, and save them in this file."""

    @field_validator("token")
    @classmethod
    def _not_empty(cls, token: str | None) -> str | None:
        if token is not None and not token.strip():
            raise ValueError(
                "the token is empty, which would leave the view open: give one, or remove the key"
            )
        return token

    @classmethod
    def long_form(cls, value: Any) -> Any:
        host, _, port = str(value).rpartition(":")
        return {"host": host.strip("[]"), "port": port} if host else {"port": port}

    @classmethod
    def short_forms(cls, properties: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"type": ["integer", "string"], "description": "PORT or HOST:PORT"}]
