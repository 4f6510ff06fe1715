import random
import threading
from collections import defaultdict

import pytest

from streamproc.runtime.mailbox import Mailbox


def everything(mailbox):
    mailbox.close()
    return list(iter(mailbox.get, None))


def test_items_leave_in_the_order_that_they_came_whatever_their_lane():
    mailbox = Mailbox()
    for lane, item in zip("abab", "wxyz", strict=True):
        mailbox.put(lane, item)
    assert (mailbox.waiting("a"), mailbox.waiting("c")) == (2, 0)
    assert everything(mailbox) == list("wxyz")


def test_a_full_lane_loses_its_own_oldest_item_and_says_which():
    mailbox = Mailbox()
    mailbox.put("quiet", "kept", 2)
    assert [mailbox.put("busy", item, 2) for item in "abcd"] == [None, None, "a", "b"]
    assert everything(mailbox) == ["kept", "c", "d"]


def test_closing_keeps_what_waits_unless_it_is_discarded():
    mailbox = Mailbox()
    assert not mailbox.wait(0)
    mailbox.put(0, "a")
    mailbox.put(0, "b")
    assert mailbox.close() == []
    mailbox.put(0, "late")
    assert mailbox.wait(0) and mailbox.get() == "a"
    assert mailbox.close(discard=True) == ["b"]
    assert mailbox.wait(0) and mailbox.get() is None


@pytest.mark.parametrize("way", ["get", "close", "stop"])
def test_a_writer_that_waits_for_room_is_freed(way):
    mailbox, stop, left = Mailbox(), threading.Event(), []
    for item in "ab":
        mailbox.put("file", item)
    mailbox.wait_for_room("other", 2)

    def write():
        mailbox.wait_for_room("file", 2, stop)
        left.append(mailbox.waiting("file") < 2 or mailbox.closed or stop.is_set())

    (writer := threading.Thread(target=write)).start()
    {"get": mailbox.get, "close": mailbox.close, "stop": stop.set}[way]()
    writer.join()
    assert left == [True]


@pytest.mark.parametrize("seed", range(20))
def test_every_item_is_delivered_in_order_or_reported_lost(seed):
    rng, mailbox = random.Random(seed), Mailbox()
    limits = {"a": 1, "b": 5, "file": None}
    expected, delivered, lost = defaultdict(list), [], []  # lists are the reference
    for number in range(1, 500):
        if rng.random() < 0.6:
            lane = rng.choice(list(limits))
            expected[lane].append(number)
            over = len(expected[lane]) > (limits[lane] or 1e9)
            assert mailbox.put(lane, number, limits[lane]) == (expected[lane][0] if over else None)
            lost += [expected[lane].pop(0)] if over else []
        elif mailbox.wait(0):
            delivered.append(mailbox.get())
            assert delivered[-1] == min(filter(None, expected.values())).pop(0)
    delivered += everything(mailbox)
    assert delivered == sorted(delivered) and lost and not set(delivered) & set(lost)
    assert not mailbox._lanes  # streams come and go, and leave nothing behind
