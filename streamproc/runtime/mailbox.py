"""A queue whose writers never wait."""

import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    """Items leave in the order that they came. Each belongs to a lane, which has its own limit.

    A live stream gives a `limit`, and loses the lane's oldest item. A file gives none, and calls
    `wait_for_room` before it reads more. So a worker, which serves every stream, never waits on one.
    """

    def __init__(self) -> None:
        lock = threading.Lock()
        self._filled, self._emptied = threading.Condition(lock), threading.Condition(lock)
        self._items: OrderedDict[int, tuple[Hashable, Item]] = OrderedDict()
        self._lanes: dict[Hashable, deque[int]] = {}
        self._numbers = count()
        self.closed = False
        self.has_reader = False  # whether a loop takes its items. That loop sets it

    def put(self, lane: Hashable, item: Item, limit: int | None = None, wake: bool = True) -> Item | None:
        """Add an item. Returns the older item that was dropped to make room, if any.

        Without `wake`, a waiting reader finds it along with the next item, or when its wait times out.
        """
        with self._filled:
            if self.closed:
                return None
            numbers = self._lanes.setdefault(lane, deque())
            full = limit is not None and len(numbers) >= limit
            lost = self._items.pop(numbers.popleft())[1] if full else None
            numbers.append(next(self._numbers))
            self._items[numbers[-1]] = lane, item
            if wake:
                self._filled.notify()
            return lost

    def __len__(self) -> int:
        return len(self._items)

    def waiting(self, lane: Hashable) -> int:
        return len(self._lanes.get(lane, ()))

    def wait_for_room(self, lane: Hashable, limit: int, stop: threading.Event | None = None) -> None:
        while self.waiting(lane) >= limit and not (self.closed or (stop and stop.is_set())):
            with self._emptied:
                self._emptied.wait_for(lambda: self.waiting(lane) < limit or self.closed, 0.1)

    def wait(self, timeout: float | None = None) -> bool:
        """Whether `get` would now return at once."""
        with self._filled:
            return self._filled.wait_for(lambda: bool(self._items) or self.closed, timeout)

    def get(self) -> Item | None:
        """The next item, or None once it is closed and empty."""
        with self._filled:
            while not self._items:
                if self.closed:
                    return None
                self._filled.wait()
            _, (lane, item) = self._items.popitem(last=False)
            self._lanes[lane].popleft()
            if not self._lanes[lane]:
                del self._lanes[lane]
            self._emptied.notify_all()
            return item

    def close(self, *, discard: bool = False) -> list[Item]:
        """Accept no more items. Waiting items can still be read, unless `discard`, which returns them."""
        with self._filled:
            self.closed, discarded = True, [item for _, item in self._items.values() if discard]
            if discard:
                self._items.clear()
                self._lanes.clear()
            self._filled.notify_all()
            self._emptied.notify_all()
            return discarded
