"""How much memory this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_WHERE_UNKNOWN = 4 << 30


def memory_limit(root: Path = Path("/")) -> int:
    """Return the least of the machine's memory and its container's limit, in bytes."""
    limits = list(_cgroup_limits(root))
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=_WHERE_UNKNOWN)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the limit of this process's control group and of each above it, in either version."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):  # "max" is no limit
                    yield int((root / "sys/fs/cgroup" / controllers / level / name).read_text())
