"""Reaches a Ray cluster, or says soon that it cannot. Left alone, Ray retries for many minutes."""

import logging
import re
import socket
import threading
import time
from concurrent.futures import Future

import ray
from ray.exceptions import RayError

from streamproc.errors import StreamprocError

LISTENING_SECONDS = 5.0  # for a head that is starting at the same time
ANSWER_SECONDS = 12.0


def connect(address: str) -> None:
    place = re.fullmatch(r"(?:ray://)?\[?([^/\[\]]+)\]?:([0-9]{1,5})", address)  # else `auto` or `local`
    joined: Future[object] = Future()
    try:
        if place:
            _wait_for_port(place[1], int(place[2]))
        threading.Thread(target=_join, args=(address, joined), daemon=True).start()
        joined.result(ANSWER_SECONDS if place else None)
    except (OSError, ValueError, OverflowError, RuntimeError, RayError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "what listens there does not answer as Ray"
        raise StreamprocError(f"cannot reach Ray at {address}: {cause}".splitlines()[0]) from None


def _wait_for_port(host: str, port: int) -> None:
    deadline = time.monotonic() + LISTENING_SECONDS
    while True:
        try:
            return socket.create_connection((host, port), LISTENING_SECONDS).close()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.25)


def _join(address: str, joined: Future[object]) -> None:
    try:
        joined.set_result(ray.init(address, logging_level=logging.ERROR, log_to_driver=False))
    except BaseException as error:
        joined.set_exception(error)
