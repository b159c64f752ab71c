"""The agent, with all three clouds and metrics on, beside nginx answering the same body from one worker."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from chart import bars
from measure import cgroup, conclude, cpu_nanoseconds, mebibytes, status

from support.agent import agent_files, resolve_to_loopback
from support.clouds import NAMES, TOKEN_PATH, stand_in_clouds
from support.shell import ROOT, background

ROUNDS, STARTS, IDLE_SECONDS = 41, 21, 20
TURN_SECONDS = 0.04
AGENT_PORT, NGINX_PORT, OTHER_PORT = 8000, 8001, 8002
GOOGLE = "/computeMetadata/v1/instance/service-accounts/default/token"
CPU, PEAK, ANONYMOUS, READY = (
    "CPU per request, µs",
    "Peak resident memory, MiB",
    "Anonymous memory, MiB",
    "Start to ready, ms",
)
FIRST_TOKEN = "Start to first token under a 100m CPU limit, ms"
NGINX = """daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{ access_log off; keepalive_requests 1000000000; default_type application/json;
  server {{ listen 127.0.0.1:{port}; location / {{ return 200 '{body}'; }} }} }}"""


@dataclass
class Server:
    command: list[str]
    variables: dict[str, str]
    port: int

    @contextlib.contextmanager
    def running(self, group: Path | None = None) -> Iterator[tuple[int, float]]:
        """Yields its process ID once it is ready, and when it was started."""
        join = ["sh", "-c", f'echo $$ >{group}/cgroup.procs; exec "$@"', "sh"] if group else []
        started = time.perf_counter()
        process = subprocess.Popen([*join, *self.command], env=self.variables, stderr=subprocess.DEVNULL)
        try:
            while self.get("/readyz") is None:
                assert process.poll() is None and time.perf_counter() < started + 10, f"{self.command} did not start"
                time.sleep(0.0001)
            yield process.pid, started
        finally:
            process.kill()
            process.wait()

    def get(self, path: str) -> str | None:
        with socket.socket() as connection:
            if connection.connect_ex(("127.0.0.1", self.port)):
                return None
            connection.sendall(f"GET {path} HTTP/1.0\r\nMetadata: true\r\nMetadata-Flavor: Google\r\n\r\n".encode())
            head, _, body = connection.makefile(newline="").read().partition("\r\n\r\n")
            return body if " 200 " in head else None


def load_in_turns(servers: list[Server], seconds_each: int) -> list[int]:
    """Returns how many requests each server answered.

    On a virtual machine, the same work can cost a fifth more from one second to the next. So each server has its own
    wrk, and those run one at a time, in turns short enough that all servers meet the same conditions.
    """
    with contextlib.ExitStack() as stack:
        clients = []
        for server in servers:
            url = f"http://127.0.0.1:{server.port}{TOKEN_PATH}&api-version=2018-02-01"
            wrk = ["wrk", "-t1", "-c32", f"-d{seconds_each * len(servers)}s", "-H", "Metadata: true", url]
            client = stack.enter_context(background("taskset", "-c", "1", *wrk, stdout=subprocess.PIPE, text=True))
            client.send_signal(signal.SIGSTOP)
            clients.append(client)
        while any(client.poll() is None for client in clients):
            for client in clients:
                client.send_signal(signal.SIGCONT)
                time.sleep(TURN_SECONDS)
                client.send_signal(signal.SIGSTOP)
        reports = [client.communicate()[0] for client in clients]
    for report in reports:
        assert "Non-2xx" not in report and "Socket errors" not in report, report
    return [int(re.findall(r"(\d+) requests in", report)[0]) for report in reports]


def under_load(servers: list[Server], seconds_each: int) -> list[dict[str, float]]:
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(server.running())[0] for server in servers]
        for server, pid in zip(servers, pids, strict=True):
            os.sched_setaffinity(pid, {0})
            assert server.get(TOKEN_PATH)
            server.get(GOOGLE)
        cpu_before = [cpu_nanoseconds(pid) for pid in pids]
        answered = load_in_turns(servers, seconds_each)
        figures = []
        for pid, before, requests in zip(pids, cpu_before, answered, strict=True):
            cpu = (cpu_nanoseconds(pid) - before) / requests / 1000
            figures.append({CPU: cpu, PEAK: mebibytes(pid, "VmHWM"), ANONYMOUS: mebibytes(pid, "RssAnon")})
        return figures


def starting(server: Server) -> dict[str, float]:
    with server.running() as (_, started):
        ready = time.perf_counter() - started
    with (
        cgroup("cpu", {"cpu.cfs_quota_us": 10_000}, {"cpu.max": "10000 100000"}) as group,
        server.running(group) as (_, started),
    ):
        assert server.get(TOKEN_PATH)
        return {READY: ready * 1000, FIRST_TOKEN: (time.perf_counter() - started) * 1000}


def wakeups_when_idle(agent: Server) -> int:
    with agent.running() as (pid, _):
        assert agent.get(TOKEN_PATH) and agent.get(GOOGLE)
        time.sleep(2)
        before = status(pid, "voluntary_ctxt_switches")
        time.sleep(IDLE_SECONDS)
        return status(pid, "voluntary_ctxt_switches") - before


def compare(servers: dict[str, Server]) -> tuple[dict[str, dict[str, float]], list[float]]:
    """The medians, and for each round the agent's CPU as a multiple of nginx's."""
    rounds = [dict(zip(servers, under_load(list(servers.values()), 1), strict=True)) for _ in range(ROUNDS)]
    cpu_ratios = [it["sidekey"][CPU] / it["nginx"][CPU] for it in rounds]
    runs = [run for it in rounds for run in it.items()]
    runs += [(name, starting(server)) for _ in range(STARTS) for name, server in servers.items()]
    medians = {
        measure: {name: median(it[measure] for who, it in runs if who == name and measure in it) for name in servers}
        for measure in [CPU, PEAK, ANONYMOUS, READY, FIRST_TOKEN]
    }
    return medians, cpu_ratios


def main() -> None:
    with stand_in_clouds("127.0.0.1") as clouds, agent_files(clouds) as (program, variables):
        resolve_to_loopback(NAMES)
        agent = Server([program, f"--proxy-port={AGENT_PORT}", "--admin-port=9000"], variables, AGENT_PORT)
        folder = Path(program).parent
        with agent.running():
            (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=NGINX_PORT, body=agent.get(TOKEN_PATH)))
        servers = {"sidekey": agent, "nginx": Server(["/usr/sbin/nginx", "-c", f"{folder}/nginx.conf"], {}, NGINX_PORT)}
        if other := os.environ.get("OTHER_PROXY"):
            servers["other"] = Server([other, f"--proxy-port={OTHER_PORT}"], variables, OTHER_PORT)
        figures, cpu_ratios = compare(servers)
        [longer], wakeups = under_load([agent], 10), wakeups_when_idle(agent)

    for measure, values in figures.items():
        print(f"{measure:50}", *(f"{name} {value:7.2f}" for name, value in values.items()), sep="   ")
    lower, cpu_ratio, upper = quantiles(cpu_ratios)
    print(f"The agent's CPU is {cpu_ratio:.3f} times nginx's; in half of the rounds it was {lower:.3f} to {upper:.3f}")
    print(
        f"After ten times the requests: {longer[ANONYMOUS]:.2f} MiB anonymous. Wake-ups in {IDLE_SECONDS} idle seconds: {wakeups}"
    )
    (ROOT / "target/footprint.svg").write_text(bars({it: figures[it] for it in [CPU, PEAK, ANONYMOUS, READY]}))
    ours = {measure: values["sidekey"] for measure, values in figures.items()}
    conclude({
        "CPU at most nginx's": cpu_ratio <= 1,
        "peak at most 5 MiB": ours[PEAK] <= 5,
        "anonymous at most 1.5 MiB": ours[ANONYMOUS] <= 1.5,
        "ready no later than nginx": ours[READY] <= figures[READY]["nginx"],
        "no growth with ten times the requests": longer[ANONYMOUS] <= ours[ANONYMOUS] * 1.1,
        "no wake-up when idle": wakeups == 0,
    })  # fmt: skip


if __name__ == "__main__":
    main()
