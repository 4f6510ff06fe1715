"""A fault that comes with every frame is logged once a minute."""

import logging
import math
import time

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60.0


class ThrottledLog:
    def __init__(self) -> None:
        self._logged: dict[str, float] = {}

    def log(self, level: int, message: str, *details: object) -> None:
        if (now := time.monotonic()) - self._logged.get(message, -math.inf) >= REPEAT_SECONDS:
            self._logged[message] = now
            log.log(level, message, *details)
