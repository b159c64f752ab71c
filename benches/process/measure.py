"""Reading a process's figures, control groups, and the verdict on targets."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
UNIFIED = (CGROUPS / "cgroup.controllers").exists()


def status(pid: int, field: str) -> int:
    line = next(it for it in Path(f"/proc/{pid}/status").read_text().splitlines() if it.startswith(f"{field}:"))
    return int(line.split()[1])


def mebibytes(pid: int, field: str) -> float:
    return status(pid, field) / 1024


def cpu_nanoseconds(pid: int) -> int:
    return sum(int(it.read_text().split()[0]) for it in Path(f"/proc/{pid}/task").glob("*/schedstat"))


@contextlib.contextmanager
def cgroup(controller: str, version_1: dict[str, object], version_2: dict[str, object]) -> Iterator[Path]:
    folder = (CGROUPS if UNIFIED else CGROUPS / controller) / f"sidekey-bench-{os.getpid()}"
    folder.mkdir()
    try:
        for name, value in (version_2 if UNIFIED else version_1).items():
            (folder / name).write_text(str(value))
        yield folder
    finally:
        folder.rmdir()


def conclude(targets: dict[str, bool]) -> None:
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    sys.exit(not all(targets.values()))
