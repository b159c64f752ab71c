"""Runs the fault and flood tests again, with the released agent in a real memory cgroup, and measures YAML aliases."""

import os
import subprocess
import tempfile
from pathlib import Path

from measure import UNIFIED, cgroup, conclude

from support.shell import DIST, ROOT, run


def peak_under(limit_mib: int, tests: list[str], scale: int = 1) -> float:
    """The largest peak of resident memory, in MiB. A failed test or a kill raises."""
    limit = limit_mib << 20
    with (
        cgroup("memory", {"memory.limit_in_bytes": limit}, {"memory.max": limit}) as group,
        tempfile.NamedTemporaryFile() as peaks,
    ):
        # Otherwise the binary's pages stay charged to whoever read them first.
        with (DIST / "sidekey-agent").open("rb") as binary:
            os.posix_fadvise(binary.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        variables = {
            "SIDEKEY_BINARIES": str(DIST),
            "SIDEKEY_CGROUP": str(group),
            "SIDEKEY_PEAKS": peaks.name,
            "SIDEKEY_FLOOD_SCALE": str(scale),
        }
        command = ["cargo", "test", "--locked", "--workspace", "--test", "sealed", "--", "--test-threads=1", *tests]
        run(*command, env=os.environ | variables, cwd=ROOT, timeout=1200)
        assert "oom_kill 0" in (group / ("memory.events" if UNIFIED else "memory.oom_control")).read_text()
        peak = max(map(int, Path(peaks.name).read_text().split())) / 1024
    print(f"{', '.join(tests)} at scale {scale}, in {limit_mib}Mi: all passed, no kill, peak resident {peak:.1f} MiB")
    return peak


def peak_of_aliases() -> float:
    """The most resident memory, in MiB, that `sidekey inject` takes before it refuses aliases that double at each line."""
    peaks = []
    for first in ["x", "{a: {a: {a: {a: x}}}}", "{" + ", ".join(f"k{n}: x" for n in range(15)) + "}", "x" * 5000]:
        with tempfile.NamedTemporaryFile("w") as file:
            doubling = "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
            print(f"kind: X\na0: &a0 {first}\n{doubling}", file=file, flush=True)
            command = [str(DIST / "sidekey"), "inject", "--offline", "-f", file.name]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            assert process.stderr and "aliases expand" in process.stderr.read()
            peaks.append(os.wait4(process.pid, 0)[2].ru_maxrss / 1024)
    print(f"sidekey inject refuses nested aliases at a peak of {max(peaks):.0f} MiB")
    return max(peaks)


def main() -> None:
    peak_under(16, ["azure::", "aws::", "google::", "reaching::"])
    peak_under(32, ["faults::"])
    # A full port's buffers are resident only once the allocator has reused all their pages. That takes about five times
    # the tests' own floods, so a smaller baseline would count those pages as growth.
    full, longer = peak_under(32, ["floods::"], scale=10), peak_under(32, ["floods::"], scale=30)
    conclude({
        "three times the flood needs no more memory (within 5%)": longer <= full * 1.05,
        "aliases take at most their 128 MiB, beside 12 MiB for the program": peak_of_aliases() <= 140,
    })  # fmt: skip


if __name__ == "__main__":
    main()
