"""Node mode on a real kubelet: a pod's start, memory, an upgrade, and a flood."""

import random
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median

import requests
from measure import conclude, mebibytes, status

from support import kube
from support.node_mode import second_node
from support.node_mode.callers import OWN, TOKEN_URL, Callers, ask, recording
from support.node_mode.fixtures import install
from support.node_mode.second_node import PLACEMENT
from support.shell import background, eventually, run

STARTS, IDLE_PODS, PASSING_PODS, BATCH, UPGRADES, FLOOD_SECONDS = 31, 100, 1000, 50, 3, 15
SWEEP_SECONDS = 30
# The same live data touches more or fewer pages, depending on where the allocator has put it.
MAX_GROWTH_MIB = 0.25
HALF_SENT_REQUESTS = """
import socket, time
held = [socket.create_connection(("169.254.169.254", 80)) for _ in range(700)]
for connection in held:
    connection.sendall(b"GET / HTTP/1.1\\r\\nA: " + b"a" * 4000)
time.sleep(600)
"""


def process_ids(pattern: str) -> list[int]:
    return [int(pid) for pid in run("pgrep", "-f", pattern, check=False).stdout.split()]


def worker_ids() -> list[int]:
    return process_ids("^/sidekey-agent --supervised")


def pss_mebibytes(pid: int) -> float:
    line = next(it for it in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if it.startswith("Pss:"))
    return int(line.split()[1]) / 1024


@dataclass
class Footprint:
    most_resident: float
    least_anonymous: float
    descriptors: int
    threads: int
    children: int

    @staticmethod
    def of_supervisor() -> "Footprint":
        """Watches it through the two sweeps that follow a scrape.

        A sweep returns free pages to the kernel, and the work before the next one takes them again. So only the least
        anonymous memory shows what the supervisor keeps. Counts are the least too, since a probe may be under way.
        """
        requests.get(second_node.supervisor_url("/metrics"), timeout=30).raise_for_status()
        [pid] = process_ids("^/sidekey-node run")
        resident, anonymous, counts = [], [], []
        end = time.monotonic() + 2 * SWEEP_SECONDS + 2
        while time.monotonic() < end:
            resident.append(mebibytes(pid, "VmRSS"))
            anonymous.append(mebibytes(pid, "RssAnon"))
            counts.append((len(list(Path(f"/proc/{pid}/fd").iterdir())), status(pid, "Threads")))
            time.sleep(0.01)
        children = len(run("pgrep", "-P", pid, check=False).stdout.split())
        return Footprint(max(resident), min(anonymous), *min(counts), children)

    def __str__(self) -> str:
        memory = f"{self.most_resident:.2f} MiB resident at most, {self.least_anonymous:.2f} anonymous at least"
        return f"{memory}, {self.descriptors} descriptors, {self.threads} threads, {self.children} children"


def seconds_to_start(team: kube.Namespace, labels: dict[str, str]) -> float:
    """From the request that creates the pod to the app's first line, by the runtime's timestamp."""
    created = time.time()
    team.create("pods", kube.restricted(kube.pod(command="echo started", labels=labels, **PLACEMENT)))
    time.sleep(1.5)
    log = team.logged("app", "started", "--timestamps")
    team.kubectl("delete", "pod", "app")
    return datetime.fromisoformat(log.split()[0]).timestamp() - created


def start_ratio(team: kube.Namespace) -> float:
    """The order and the pauses are random, so that neither kind keeps step with the kubelet's polling."""
    chance = random.Random(1)
    kinds = {"bare": {}, "node mode": kube.LABEL}
    times: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(STARTS):
        for kind in chance.sample(list(kinds), k=len(kinds)):
            time.sleep(chance.random())
            times[kind].append(seconds_to_start(team, kinds[kind]))
    for kind, seconds in times.items():
        print(f"{kind:10} creation to app start: median {median(seconds):.3f} s, mean {sum(seconds) / STARTS:.3f} s")
    return median(times["node mode"]) / median(times["bare"])


def quota_used_by(team: kube.Namespace, labels: dict[str, str]) -> dict[str, str]:
    def used() -> dict[str, str]:
        return dict(kube.get(f"{team.path}/resourcequotas/hard")["status"]["used"])

    eventually("an empty quota", lambda: set(used().values()) == {"0"})
    team.create("pods", kube.restricted(kube.pod(command="true", labels=labels, **PLACEMENT)))
    amounts = used()
    team.kubectl("delete", "pod", "app")
    return amounts


def start_batch(callers: Callers, group: str) -> None:
    """Each pod gets one token, and then sleeps. It asks for no resources, so that the node has room for all."""
    names = [callers.new_account() for _ in range(BATCH)]
    for name in names:
        command = f"trap exit TERM; {ask(name, 'first')}; sleep 1d & wait"
        body = kube.pod(name, command, labels=kube.LABEL | {"group": group}, serviceAccountName=name, **PLACEMENT)
        del body["spec"]["containers"][0]["resources"]
        callers.team.create("pods", kube.restricted(body))
    eventually("their tokens", lambda: all(callers.answers[name] == [("first", OWN)] for name in names), seconds=300)


def delete_group(callers: Callers, group: str) -> None:
    kube.api("DELETE", f"{callers.team.path}/pods?labelSelector=group={group}").raise_for_status()
    eventually("the pods to go", lambda: not callers.team.pods(f"group={group}"), seconds=300, step=1)


def come_and_go(callers: Callers, pods: int) -> Footprint:
    for _ in range(pods // BATCH):
        start_batch(callers, "passing")
        delete_group(callers, "passing")
    return Footprint.of_supervisor()


def memory(callers: Callers) -> dict[str, bool]:
    for _ in range(IDLE_PODS // BATCH):
        start_batch(callers, "idle")
    first = Footprint.of_supervisor()
    workers = [pss_mebibytes(pid) for pid in worker_ids()]
    assert len(workers) == IDLE_PODS
    print(
        f"{IDLE_PODS} workers that have one token each: PSS median {median(workers):.2f} MiB, most {max(workers):.2f}"
    )
    print(f"The supervisor with those pods: {first}")
    # The first batch beside them sets the most pods that the supervisor ever has.
    before = come_and_go(callers, BATCH)
    print(f"After {BATCH} more have come and gone: {before}")
    after = come_and_go(callers, PASSING_PODS)
    print(f"After another {PASSING_PODS}: {after}")
    delete_group(callers, "idle")
    growth = after.least_anonymous - before.least_anonymous
    return {
        "at most 1 MiB of PSS for each idle pod": max(workers) <= 1,
        "the supervisor at most 15 MiB": max(first.most_resident, after.most_resident) <= 15,
        f"its memory grows by at most {MAX_GROWTH_MIB} MiB": growth <= MAX_GROWTH_MIB,
        "no growth in its descriptors, threads or children": (after.descriptors, after.threads, after.children)
        == (first.descriptors, first.threads, first.children),
    }


def failures_during_upgrades(callers: Callers) -> int:
    pods = [callers.create(pause=0.02) for _ in range(3)]
    for body in pods:
        callers.wait_for(body)
    for _ in range(UPGRADES):
        second_node.upgrade_supervisor()
    for body in pods:
        callers.wait_for(body)
    verdicts = [verdict for body in pods for verdict in callers.verdicts(body)]
    failed = len(verdicts) - verdicts.count(OWN)
    print(f"{UPGRADES} rolling upgrades: {failed} of {len(verdicts)} calls failed")
    callers.team.kubectl("delete", "pods", "--all")
    return failed


def neighbours_failures_during_flood(callers: Callers) -> int:
    callers.wait_for(callers.create())
    [flooded] = worker_ids()
    neighbour = callers.create(pause=0.02)
    callers.wait_for(neighbour)
    earlier = len(callers.verdicts(neighbour))
    in_pod = ["nsenter", f"--net=/proc/{flooded}/ns/net"]
    with background(*in_pod, sys.executable, "-c", HALF_SENT_REQUESTS):
        flood = run(*in_pod, "wrk", "-t1", "-c256", f"-d{FLOOD_SECONDS}s", "-HMetadata-Flavor: Google", TOKEN_URL)
    verdicts = callers.verdicts(neighbour)[earlier:]
    assert verdicts, "the neighbour got no answer during the flood"
    requests_sent = next(line.split()[0] for line in flood.stdout.splitlines() if "requests in" in line)
    print(f"A flood of {requests_sent} requests took its worker to {mebibytes(flooded, 'VmHWM'):.1f} MiB")
    print(f"Its neighbour got {verdicts.count(OWN)} of {len(verdicts)}")
    callers.team.kubectl("delete", "pods", "--all")
    return len(verdicts) - int(verdicts.count(OWN))


def main() -> None:
    second_node.ensure_up()
    with kube.trusting_clouds() as clouds:
        install(clouds, rf"--set=node.nodeSelector.kubernetes\.io/hostname={second_node.NAME}")
        team = kube.Namespace(clouds, level="restricted")
        ratio = start_ratio(team)
        print(f"Node mode takes {ratio:.2f} times as long")
        bare, in_node_mode = quota_used_by(team, {}), quota_used_by(team, kube.LABEL)
        print(f"Quota used by a bare pod: {bare}, and in node mode: {in_node_mode}")
        targets = {"a pod's start at most 1.15 times a bare pod's": ratio <= 1.15, "no quota": bare == in_node_mode}
        with recording(clouds, kube.Namespace(clouds, level="restricted", quota=False)) as callers:
            targets["no call fails during an upgrade"] = failures_during_upgrades(callers) == 0
            targets["a flood costs a neighbour no call"] = neighbours_failures_during_flood(callers) == 0
            targets |= memory(callers)
    conclude(targets)


if __name__ == "__main__":
    main()
