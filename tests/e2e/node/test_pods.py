"""What a pod gets in node mode, when nothing goes wrong."""

import json

import pytest

from support.clouds import AWS_ROLE, CLIENT_ID, EVERY_CLOUD, TENANT, TOKEN_PATH, stand_in_node
from support.kube import LABEL, get, names, pod, restricted
from support.node_mode import second_node
from support.node_mode.callers import NODES, OWN, TOKEN_URL, ask
from support.node_mode.second_node import PATIENCE, PLACEMENT
from support.shell import eventually, sidekey

pytestmark = pytest.mark.usefixtures("node_mode")

ASK_EVERY_CLOUD = (
    f"wget -qO- --header Metadata:true 'http://169.254.169.254{TOKEN_PATH}' | grep -q access_token && "
    "session=$(printf 'PUT /latest/api/token HTTP/1.0\\r\\nx-aws-ec2-metadata-token-ttl-seconds: 60\\r\\n\\r\\n' "
    "| nc 169.254.169.254 80 | tail -n 1) && "
    'wget -qO- --header "x-aws-ec2-metadata-token: $session" '
    "http://169.254.169.254/latest/meta-data/iam/security-credentials/demo | grep -q SecretAccessKey && "
    f"wget -qO- --header Metadata-Flavor:Google {TOKEN_URL} | grep -q access_token && echo got a token"
)


def test_a_restricted_pod_that_exactly_fills_its_quota_gets_all_three_clouds(new_namespace, clouds):
    team = new_namespace(level="restricted", quota=False)
    hard = {"pods": "1", "requests.cpu": "10m", "requests.memory": "16Mi", "limits.memory": "64Mi"}
    team.create("resourcequotas", {"metadata": {"name": "exact"}, "spec": {"hard": hard}})
    team.wait_for_quotas()
    team.create("serviceaccounts", {"metadata": {"name": "every-cloud", "annotations": EVERY_CLOUD}})
    clouds.call("subject", f"system:serviceaccount:{team.name}:every-cloud")
    body = restricted(pod(command=ASK_EVERY_CLOUD, serviceAccountName="every-cloud", **PLACEMENT))

    with_sidecar = body | {"metadata": body["metadata"] | {"annotations": {"sidekey.dev/mode": "sidecar"}}}
    assert "exceeded quota" in team.dry_run(with_sidecar).text
    with stand_in_node() as reached:
        assert names(team.create("pods", body)) == ["app"]
        team.logged("app")
    assert reached == []
    assert get(f"{team.path}/resourcequotas/exact")["status"]["used"] == hard


def test_an_init_container_the_app_and_its_pre_stop_hook_get_the_pods_own_token(callers, team):
    caller = callers.new_account()
    body = callers.manifest(caller)
    app = body["spec"]["containers"][0]
    body["spec"]["initContainers"] = [app | {"name": "first", "command": ["sh", "-c", ask(caller, "init")]}]
    app["lifecycle"] = {"preStop": {"exec": {"command": ["sh", "-c", ask(caller, "preStop")]}}}
    body["spec"]["terminationGracePeriodSeconds"] = 60
    callers.wait_for(team.create("pods", body), count=2)
    team.kubectl("delete", "pod", caller)
    assert set(callers.answers[caller]) == {("init", OWN), ("running", OWN), ("preStop", OWN)}


def test_a_pod_that_has_not_opted_in_reaches_the_node(callers):
    callers.wait_for(callers.create_control(), NODES)
    assert callers.reached_the_node


def test_pods_of_each_qos_class_that_start_together_get_their_own_tokens(callers, new_namespace):
    callers.team = new_namespace(level="restricted", quota=False)
    size = {"cpu": "200m", "memory": "32Mi"}
    pods = []
    for resources in [{}, {"requests": size}, {"limits": size}] * 2:
        body = callers.manifest(callers.new_account())
        body["spec"]["containers"][0]["resources"] = resources
        pods.append(callers.team.create("pods", body))
    assert {body["status"]["qosClass"] for body in pods} == {"BestEffort", "Burstable", "Guaranteed"}
    for body in pods:
        callers.wait_for(body)
    assert callers.errors() == {}


def test_a_pod_with_the_name_and_the_address_of_an_earlier_one_gets_its_own_token(callers, team):
    addresses = []
    for _ in range(2):
        # The address manager then hands out the lowest address that is free.
        second_node.execute("rm", "-f", "/run/ipam/pods/last_reserved_ip.0")
        body = callers.manifest(callers.new_account())
        body["metadata"]["name"] = "reused"
        callers.wait_for(team.create("pods", body))
        addresses.append(eventually("its address", lambda: team.pods()[0]["status"].get("podIP")))
        team.kubectl("delete", "pod", "reused")
    assert addresses[0] == addresses[1]


def files_with_a_token():
    return set(second_node.execute("grep", "-rl", "eyJ", "/run/sidekey", check=False).split())


def test_a_worker_has_no_privilege_and_nothing_of_a_pod_outlasts_it(callers, team):
    # If the kubelet forgot a pod's volume in an earlier test, the supervisor keeps that pod's token for ten minutes.
    earlier = files_with_a_token()
    body = callers.create()
    callers.wait_for(body)
    [worker] = second_node.worker_ids()
    lines = second_node.execute("cat", f"/proc/{worker}/status").splitlines()
    status = {name: value.split() for name, value in (line.split(":", 1) for line in lines)}
    assert int(status["Uid"][0]) >= 3_000_000_000
    assert status["Gid"] == status["Uid"]
    assert status["Groups"] == []
    assert int(status["CapPrm"][0], 16) == int(status["CapEff"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    # The kernel gives root the files of a process that cannot dump its core.
    assert second_node.execute("stat", "--format=%u", f"/proc/{worker}/status") == "0\n"
    listener = second_node.execute("nsenter", f"--net=/proc/{worker}/ns/net", "ss", "--listening", "--tcp", "--memory")
    assert "rb32768" in listener
    assert "tb32768" in listener

    # The kubelet sends a token for each of the three audiences, and this pod uses one cloud.
    assert len(files_with_a_token() - earlier) == 1
    name = body["metadata"]["name"]
    assert team.kubectl("exec", name, "--", "ls", "-A", "/var/run/secrets/sidekey/node").stdout == ""
    assert "eyJ" not in second_node.supervisor_log()
    team.kubectl("delete", "pod", name)
    eventually("its worker to end", lambda: not second_node.worker_ids())
    assert files_with_a_token() - earlier == set()


def test_instance_metadata_is_forwarded_to_the_node(team):
    path = "/metadata/instance?api-version=2021-02-01"
    with stand_in_node() as reached:
        team.apply(
            restricted(
                pod(command=f"wget -qO- --header Metadata:true 'http://169.254.169.254{path}'; echo", **PLACEMENT)
            )
        )
        team.logged("app", "the node")
    assert reached == [path]


def test_a_pod_from_sidekey_inject_is_served_without_the_webhook(callers, team):
    body = callers.manifest(callers.new_account())
    injected = sidekey("inject", "-n", team.name, "-f", "-", "-o", "json", input=json.dumps(body)).stdout
    body = json.loads(injected)
    for label in LABEL:
        del body["metadata"]["labels"][label]
    assert names(body) == ["app"]
    callers.wait_for(team.create("pods", body))


def test_a_namespace_can_keep_its_sidecars(new_namespace):
    team = new_namespace(level="restricted", annotations={"sidekey.dev/mode": "sidecar"})
    assert "sidekey-agent" in names(team.dry_run(restricted(pod(**PLACEMENT))).json())


VALID = {"ports": "16925,16926", "aws-audience": "sts.amazonaws.com", "aws-role-arn": AWS_ROLE}
AZURE = {"azure-audience": "api://AzureADTokenExchange", "azure-tenant-id": TENANT, "azure-client-id": CLIENT_ID}
REFUSED_ATTRIBUTES = {
    "LD_PRELOAD": {"LD_PRELOAD": "/run/sidekey/x"},
    "https-proxy": {"https-proxy": "http://169.254.169.254"},
    "azure-authority-host": AZURE | {"azure-authority-host": "https://169.254.169.254/"},
    "node.audiences": {"aws-audience": "https://issuer.test"},
    "over the limit": {"no-proxy": "a" * 20_000},
    "ports": {"ports": "80,443"},
}


def with_volume(name, attributes):
    """It has no label, so the webhook never sees it."""
    volume = {"name": "own", "csi": {"driver": "csi.sidekey.dev", "volumeAttributes": attributes}}
    body = restricted(pod(name, "true", labels={}, volumes=[volume], **PLACEMENT))
    body["spec"]["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": "/own"}]
    return body


def test_a_volume_with_bad_attributes_holds_its_pod_and_says_why(team):
    team.create("pods", with_volume("valid", VALID | {"csi.storage.k8s.io/pod.namespace": "kube-system"}))
    for number, attributes in enumerate(REFUSED_ATTRIBUTES.values()):
        team.create("pods", with_volume(f"bad-{number}", VALID | attributes))
    for number, words in enumerate(REFUSED_ATTRIBUTES):
        assert words in team.failed_mount(f"bad-{number}")
    team.kubectl("wait", "pod/valid", "--for=condition=Ready", f"--timeout={PATIENCE}s")
    assert [it["metadata"]["name"] for it in team.pods() if it["status"]["phase"] != "Pending"] == ["valid"]
    assert "kube-system" not in second_node.supervisor_log()
