"""The route that silences alerts."""

import math
from collections.abc import Iterable
from typing import Any

from aiohttp import web

from streamproc.web.panel import Panel, json_fields, json_response

_MOST_SECONDS = 1e9


class AlertsPanel(Panel):
    """It has no tab: the page's header shows a silence."""

    name = "alerts"

    def may_write(self) -> bool:
        return self.view.keys.edit

    def summary(self) -> Any:
        return {"edit": self.may_write()}

    def routes(self) -> Iterable[web.RouteDef]:
        yield self.writing("/silence", self._silence)

    async def _silence(self, request: web.Request) -> web.Response:
        silenced, seconds = await json_fields(request, silenced=bool, seconds=int | float | None)
        if seconds is not None and (isinstance(seconds, bool) or not 0 < seconds <= _MOST_SECONDS):
            raise web.HTTPBadRequest(text=f"`seconds` must be above 0, and at most {_MOST_SECONDS:,.0f}.\n")
        alerts = self.view.run.alerts
        await self.view.threads.run("alerts", alerts.silence, (seconds or math.inf) if silenced else 0)
        return json_response(alerts.describe_silence())
