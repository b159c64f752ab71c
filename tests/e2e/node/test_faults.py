"""Node mode fails closed. The fixture `callers` fails any test in which a pod reached the node, or got another's token."""

import socket
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from support.kube import SYSTEM, get, kubectl
from support.node_mode import second_node
from support.node_mode.callers import NODES
from support.shell import eventually

pytestmark = pytest.mark.usefixtures("node_mode")

# The first node holds the disk of the node named "worker".
WORKERS_SOCKET = "/run/worker-disk/var/lib/kubelet/plugins_registry/.csi.sidekey.dev.sock"


@pytest.fixture
def caller(callers):
    """A pod that is being served."""
    body = callers.create(pause=0.02)
    callers.wait_for(body)
    return body


def let_time_pass(callers, control):
    """Returns when the control pod has reached the node several times, and so a pod that leaked would have too."""
    callers.wait_for(control, NODES, count=5)


def restarts(team, body):
    status = get(f"{team.path}/pods/{body['metadata']['name']}")["status"]
    return status["containerStatuses"][0]["restartCount"]


@pytest.mark.parametrize(
    "fault", [second_node.upgrade_supervisor, second_node.restart_kubelet, second_node.restart_runtime]
)
def test_no_call_fails_and_a_new_pod_is_served_after(fault, callers, caller, team):
    fault()
    callers.wait_for(callers.create())
    callers.wait_for(caller)
    assert callers.errors() == {}
    assert restarts(team, caller) == 0


@pytest.mark.first_node
def test_the_kubelets_connections_are_accepted_all_through_an_upgrade():
    """A refusal in the middle of a publish would make the kubelet delete its record of the pod's volume."""
    errors = []
    with ThreadPoolExecutor() as threads:
        upgrade = threads.submit(second_node.upgrade_supervisor)
        while not wait([upgrade], timeout=0.005).done:
            with socket.socket(socket.AF_UNIX) as connection:
                errors.append(connection.connect_ex(WORKERS_SOCKET))
    upgrade.result()
    assert set(errors) == {0}


@pytest.mark.parametrize("fault", [second_node.kill_supervisor, second_node.kill_workers])
def test_a_caller_waits_and_is_then_served_after(fault, callers, caller):
    [worker] = second_node.worker_ids()
    fault()
    eventually("a new worker", lambda: set(second_node.worker_ids()) - {worker}, seconds=second_node.PATIENCE)
    callers.wait_for(caller, count=3)
    # The call that was under way is lost with the process that had it.
    assert callers.errors().total() <= 1


def test_without_a_supervisor_a_running_pod_waits_and_a_new_one_does_not_start(callers, caller, team):
    control = callers.create_control()
    with second_node.without_supervisor():
        new = callers.create()
        assert "csi.sidekey.dev" in team.failed_mount(new["metadata"]["name"])
        answered = len(callers.verdicts(caller))
        let_time_pass(callers, control)
        assert len(callers.verdicts(caller)) == answered
        assert get(f"{team.path}/pods/{new['metadata']['name']}")["status"]["phase"] == "Pending"
    callers.wait_for(caller)
    callers.wait_for(new)
    assert callers.errors() == {}


def test_a_sandbox_that_is_made_again_without_a_supervisor_waits_for_one(callers, caller, team):
    control = callers.create_control()
    with second_node.without_supervisor():
        second_node.kill_sandbox(caller)
        eventually("the app to start again", lambda: restarts(team, caller) == 1, seconds=second_node.PATIENCE)
        let_time_pass(callers, control)
    callers.wait_for(caller)
    assert len(second_node.worker_ids()) == 1


def test_restarting_the_kubelet_frees_a_pod_whose_volume_it_has_forgotten(caller, team):
    """This is the remedy in docs/troubleshooting.md. A killed supervisor only rarely hits the moment that causes it."""
    name = caller["metadata"]["name"]
    with second_node.without_supervisor():
        second_node.execute("rm", "-r", f"/var/lib/kubelet/pods/{caller['metadata']['uid']}/volumes/kubernetes.io~csi")
        team.kubectl("delete", "pod", name, "--wait=false")
        eventually("the app to stop", lambda: team.pods()[0]["status"]["phase"] != "Running", second_node.PATIENCE)
    second_node.wait_for_supervisor()
    assert len(team.pods()) == 1
    second_node.restart_kubelet()
    eventually("the pod to go", lambda: not team.pods(), seconds=second_node.PATIENCE)


def test_after_a_reboot_a_pod_does_not_start_before_the_supervisor(callers, caller):
    control = callers.create_control()
    callers.wait_for(control, NODES)
    with second_node.without_supervisor():
        second_node.reboot()
        answered = len(callers.verdicts(caller))
        let_time_pass(callers, control)
        assert len(callers.verdicts(caller)) == answered
    callers.wait_for(caller)


def test_a_call_that_finds_the_redirect_removed_is_served_when_it_is_back(callers, caller):
    # A service mesh's rule takes the call meanwhile, and the kernel remembers that. Its proxy could reach the node, so
    # the call must not get as far as being refused at the proxy's port.
    rules = "table ip mesh { chain output { type nat hook output priority -100; tcp dport 80 redirect to 15001; }; }; "
    namespace = second_node.network_namespace(caller)
    second_node.execute("nsenter", f"--net={namespace}", "nft", f"{rules} delete table ip sidekey")
    callers.wait_for(caller, count=3)
    assert callers.errors() == {}


def test_a_pod_that_stays_without_loopback_is_reported_and_is_served_when_it_has_one(callers, caller):
    in_pod = ["nsenter", f"--net={second_node.network_namespace(caller)}"]
    second_node.execute(*in_pod, "ip", "address", "delete", "127.0.0.1/8", "dev", "lo")
    second_node.kill_workers()

    def is_reported():
        lines = second_node.supervisor_log().splitlines()
        return any(caller["metadata"]["uid"] in line and "loopback interface" in line for line in lines)

    eventually("the supervisor's error", is_reported, seconds=second_node.PATIENCE)
    second_node.execute(*in_pod, "ip", "address", "add", "127.0.0.1/8", "dev", "lo")
    callers.wait_for(caller)


def test_a_supervisor_that_cannot_read_a_pods_record_does_not_take_over(callers, caller, team):
    record = f"/run/sidekey/pods/{caller['metadata']['uid']}/pod.json"
    second_node.execute("sed", "-i", 's/"format":1/"format":2/', record)
    kubectl("-n", SYSTEM, "rollout", "restart", "daemonset/sidekey-node")

    def has_refused():
        logs = [kubectl("-n", SYSTEM, "logs", it["metadata"]["name"], check=False) for it in second_node.supervisors()]
        return any("a newer sidekey-node wrote it" in log.stdout for log in logs)

    eventually("the new supervisor's refusal", has_refused, seconds=second_node.PATIENCE)
    callers.wait_for(callers.create())
    callers.wait_for(caller)
    team.kubectl("delete", "pod", caller["metadata"]["name"])
    second_node.wait_for_supervisor()
    assert callers.errors() == {}
