"""From what the cameras see to messages.

facts ─► rule ─► dispatcher ─► outbox ─► a sink's destinations
                     └──────► store ◄──┘

`facts.py` and `rule.py` have no threads and no I/O.
"""
