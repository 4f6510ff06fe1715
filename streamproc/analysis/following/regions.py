"""A stream's followers, which share its track numbers."""

from itertools import count
from typing import TYPE_CHECKING

from streamproc.analysis.plan import StreamPlan
from streamproc.analysis.spec import RegionName

if TYPE_CHECKING:
    from streamproc.analysis.following.follower import Follower


class Followers:
    def __init__(self) -> None:
        self._followers: dict[RegionName, Follower] = {}
        self._numbers = count(1)

    def under(self, plan: StreamPlan) -> dict[RegionName, "Follower"]:
        """One for each region that this plan follows. It is kept while its region's `Area` stays the same."""
        from streamproc.analysis.following.follower import Follower

        kept, self._followers = self._followers, {}
        for name, follow in plan.followed.items():
            same = name in kept and kept[name].area == follow.area
            self._followers[name] = kept[name] if same else Follower(follow, self._numbers)
        return self._followers

    @property
    def tracks(self) -> set[int | None]:
        """The number of each subject, in sight or not. It has None while something may yet become one."""
        return {track.number for each in self._followers.values() for track in each.tracker.tracks}

    def keep(self, plan: StreamPlan) -> None:
        """Let go of the regions that are no longer followed."""
        if self._followers and not plan.followed:
            self.restart()

    def restart(self) -> None:
        self._followers = {}
