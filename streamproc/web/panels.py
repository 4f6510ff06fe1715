"""The server's side of each tab. page/panels.js lists the browser's side."""

from streamproc.web import alerts, history, regions, teach

PANELS = (regions.RegionsPanel, teach.TeachPanel, history.HistoryPanel, alerts.AlertsPanel)
