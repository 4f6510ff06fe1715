"""What this machine offers the process: cores, memory, a cache folder, and facts about files."""

import errno
import math
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    """Where what cannot be made again is kept, such as waiting messages. systemd names one for a service."""
    named = os.environ.get("STREAMPROC_STATE_DIR") or os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    return Path(named or platformdirs.user_state_dir("streamproc"))


def cache_folder() -> Path:
    """Where compiled kernels and built models are kept. It may not exist yet, or be writable."""
    return Path(os.environ.get("STREAMPROC_CACHE") or platformdirs.user_cache_dir("streamproc"))


def file_stamp(file: Path | os.DirEntry[str]) -> tuple[int, ...] | None:
    """A value that changes when the file does, even if its size and date are kept. None if it is missing."""
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def is_closed_pipe(error: OSError, descriptor: int) -> bool:
    """Whether a write failed because the pipe's reader has gone. Windows calls that an invalid argument."""
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    return isinstance(error, BrokenPipeError)


def usable_cores() -> int:
    """The cores that this process may really use: its affinity, capped by a container's or unit's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def cpu_quotas(membership: Path, mount: Path) -> list[int]:
    """The quota, in whole cores, of each control group that the process is in or under."""
    limits = []
    with suppress(OSError):  # version 1, as a container sees it
        limits.append([(mount / f"cpu/cpu.cfs_{name}_us").read_text() for name in ("quota", "period")])
    with suppress(OSError):
        group = Path(membership.read_text().rpartition("0::/")[2].strip())
        files = (mount / folder / "cpu.max" for folder in (group, *group.parents))
        limits += [file.read_text().split() for file in files if file.exists()]
    return [math.ceil(int(quota) / int(period)) for quota, period in limits if quota.strip().isdigit()]


def peak_memory_mb() -> float:
    """The most memory that this process has held, in MiB; 0 on Windows, which has no standard way to ask."""
    if sys.platform == "linux":  # getrusage would count the parent's memory from before the exec
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
    elif sys.platform == "darwin":  # noqa: RET505
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    else:
        return 0.0
