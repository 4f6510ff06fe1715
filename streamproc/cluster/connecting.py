"""Reaches a Ray cluster, or says soon that it cannot. Left alone, Ray retries for many minutes."""

import logging
import re
import socket
import threading
from concurrent.futures import Future

import ray
from ray.exceptions import RayError

from streamproc.errors import StreamprocError

LISTENING_SECONDS = 3.0
ANSWER_SECONDS = 12.0


def connect(address: str) -> None:
    place = re.fullmatch(r"(?:ray://)?\[?([^/\[\]]+)\]?:([0-9]{1,5})", address)  # else `auto` or `local`
    joined: Future[object] = Future()
    try:
        if place:
            socket.create_connection((place[1], int(place[2])), LISTENING_SECONDS).close()
        threading.Thread(target=_join, args=(address, joined), daemon=True).start()
        joined.result(ANSWER_SECONDS if place else None)
    except (OSError, ValueError, OverflowError, RuntimeError, RayError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "what listens there does not answer as Ray"
        raise StreamprocError(f"cannot reach Ray at {address}: {cause}".splitlines()[0]) from None


def _join(address: str, joined: Future[object]) -> None:
    try:
        joined.set_result(ray.init(address, logging_level=logging.ERROR, log_to_driver=False))
    except BaseException as error:
        joined.set_exception(error)
