"""Real pods, injected by the webhook, under the hard quota."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from support.clouds import CLIENT_ID, TENANT, stand_in_node
from support.kube import GET_TOKEN, containers, get, kubectl, names, pod, restricted
from support.shell import DIST, EXAMPLES, ROOT, eventually, refusal, run, sidekey

pytestmark = pytest.mark.usefixtures("installed_by_helm")

AZURE = {"azure.workload.identity/use": "true"}
WITH_SIDECAR = {"azure.workload.identity/inject-proxy-sidecar": "true"}
CGROUPS = Path("/sys/fs/cgroup")


def agent_limit(body, controller, version_1_file, version_2_file):
    """The runtime names the cgroup. A search for it would stumble on those that other pods remove meanwhile."""
    status = next(entry for entry in body["status"]["initContainerStatuses"] if entry["name"] == "sidekey-agent")
    container_id = status["containerID"].removeprefix("containerd://")
    spec = json.loads(run("ctr", "-n", "k8s.io", "containers", "info", "--spec", container_id).stdout)
    cgroup = spec["linux"]["cgroupsPath"].removeprefix("/")
    if (CGROUPS / "cgroup.controllers").exists():
        file = CGROUPS / cgroup / version_2_file
    else:
        file = CGROUPS / controller / cgroup / version_1_file
    return int(file.read_text().split()[0])


def test_a_deployment_gets_a_token_and_its_annotations_reach_the_cgroup(team):
    team.kubectl("apply", "-f", EXAMPLES / "deployment.yaml")
    team.logged("deployment/app")
    [running] = team.pods()
    assert agent_limit(running, "memory", "memory.limit_in_bytes", "memory.max") == 24 << 20
    assert agent_limit(running, "cpu", "cpu.cfs_quota_us", "cpu.max") == 20_000


def test_an_init_container_gets_a_token(team):
    body = pod()
    body["spec"]["initContainers"] = [
        {**body["spec"]["containers"][0], "name": "setup", "command": ["sh", "-c", GET_TOKEN]}
    ]
    team.apply(body)
    team.logged("app", "got a token", "-c", "setup")


def test_a_job_completes(team):
    team.kubectl("apply", "-f", EXAMPLES / "job.yaml")
    team.kubectl("wait", "--for=condition=Complete", "job/once", "--timeout=90s")


def test_a_workload_written_for_azures_webhook_is_unchanged_and_can_be_copied(team):
    same_token = "cmp $AZURE_FEDERATED_TOKEN_FILE /var/run/secrets/azure/tokens/azure-identity-token"
    team.apply(pod(command=f"{same_token} && {{ {GET_TOKEN}; }}", labels=AZURE, annotations=WITH_SIDECAR))
    team.logged("app")
    [original] = team.pods()
    metadata = {"name": "copy", "labels": AZURE, "annotations": original["metadata"]["annotations"]}
    assert team.create("pods", {"metadata": metadata, "spec": original["spec"]})["spec"] == original["spec"]
    team.logged("copy")


def test_the_nodes_metadata_is_forwarded_but_never_its_identity(team):
    paths = ["/metadata/instance", "/metadata/Identity/info", "/metadata/instance/..%2fidentity/info"]
    with stand_in_node() as reached:
        team.apply(pod(command="".join(f"wget -qO- 'http://169.254.169.254{path}'; " for path in paths) + "echo done"))
        assert "the node" in team.logged("app", "done")
    assert reached == ["/metadata/instance"]


def test_a_pod_in_a_restricted_namespace_gets_a_token_even_behind_a_proxy(new_namespace):
    team = new_namespace(level="restricted")
    body = restricted(pod(command=f'echo "[$NO_PROXY]"; {GET_TOKEN}'))
    team.create(
        "configmaps", {"metadata": {"name": "proxy"}, "data": {"HTTP_PROXY": "http://proxy.test", "NO_PROXY": ".corp"}}
    )
    body["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "proxy"}}]
    assert "Warning: sidekey uses env mode" in team.apply(body).stderr
    assert re.search(r"\[\.corp,.*127\.0\.0\.1\]", team.logged("app"))


def test_one_pod_gets_all_three_clouds(team):
    team.kubectl("apply", "-f", EXAMPLES / "three-clouds.yaml")
    team.logged("three-clouds", "got Azure\ngot AWS\ngot Google")


def test_the_client_id_and_the_ca_can_come_from_the_pods_own_objects(team, clouds):
    team.kubectl("annotate", "serviceaccount", "app", "azure.workload.identity/client-id-")
    team.create("secrets", {"metadata": {"name": "identity"}, "stringData": {"id": f"{CLIENT_ID}\n"}})
    team.kubectl("create", "configmap", "ca", f"--from-file=ca.crt={clouds.ca_file}")
    body = pod(annotations={"sidekey.dev/ca-configmap": "ca"})
    body["spec"]["containers"][0]["env"] = [
        {"name": "AZURE_CLIENT_ID", "valueFrom": {"secretKeyRef": {"name": "identity", "key": "id"}}}
    ]
    team.apply(body)
    team.logged("app")


def test_a_service_account_is_seen_in_the_same_apply_as_its_pod(team):
    objects = []
    for index in range(20):
        metadata = {"name": f"account-{index % 2}", "annotations": {"azure.workload.identity/client-id": f"id-{index}"}}
        body = pod(f"pod-{index}", labels=AZURE, serviceAccountName=metadata["name"], nodeSelector={"no": "node"})
        objects += [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, body]
    team.apply(*objects)
    seen = {item["metadata"]["name"]: item["spec"]["containers"][0]["env"][0]["value"] for item in team.pods()}
    assert seen == {f"pod-{index}": f"id-{index}" for index in range(20)}


def create_as_dry_run(team, body):
    return team.kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(body), check=False)


def test_a_warning_reaches_kubectl_and_a_dry_run_leaves_nothing(team):
    result = create_as_dry_run(team, pod(annotations={"sidekey.dev/proxyCPU": "1"}))
    assert "did you mean sidekey.dev/proxy-cpu-request?" in result.stderr
    assert team.pods() == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (pod(annotations={"sidekey.dev/proxy-memory-limit": "64MB"}), "did you mean 64M or 64Mi"),
        (pod(hostNetwork=True), "spec.hostNetwork"),
    ],
    ids=["bad quantity", "host network"],
)
def test_a_denial_reaches_kubectl_and_a_dry_run_leaves_nothing(team, body, words):
    assert words in refusal(create_as_dry_run(team, body))
    assert team.pods() == []


def test_azures_own_proxy_is_given_resources_and_no_twin(team):
    bare = [{"name": "azwi-proxy-init", "image": "x"}, {"name": "azwi-proxy", "image": "x", "restartPolicy": "Always"}]
    assert "must specify limits.memory" in team.dry_run(pod(labels={}, initContainers=bare)).text
    admitted = team.dry_run(pod(labels=AZURE, annotations=WITH_SIDECAR, initContainers=bare)).json()
    assert names(admitted) == ["azwi-proxy-init", "azwi-proxy", "app"]


@pytest.fixture
def tainted_node():
    kubectl("taint", "node", "node", "dedicated=batch:NoSchedule")
    yield
    kubectl("taint", "node", "node", "dedicated-")


def test_a_tainted_node_takes_only_the_labelled_pod(team, tainted_node):
    team.apply(pod("other", "true", labels={}), pod("batch", "echo running", labels={"team": "batch"}))
    team.logged("batch", "running")
    eventually(
        "the scheduler's refusal",
        lambda: "untolerated taint" in json.dumps(get(f"{team.path}/pods/other")["status"]),
    )


@pytest.fixture
def iptables_image(tmp_path):
    """The Containerfile takes iptables from Debian's image, and there is no registry here; these are the same files."""
    image = "localhost/proxy-iptables:1"
    root = tmp_path / "root"
    program = Path("/usr/sbin/xtables-legacy-multi")
    extensions = list(Path("/usr/lib").glob("*/xtables/lib[xi]*.so"))
    for path in {program, *extensions, *map(Path, re.findall(r"(/\S+) \(", run("ldd", program, *extensions).stdout))}:
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    for name in ["iptables-save", "iptables-restore"]:
        (root / "usr/sbin" / name).symlink_to(program.name)
    shutil.copy(DIST / "sidekey-init", root)
    run(ROOT / "tests/e2e/cluster", "image", image, root)
    yield image
    run("ctr", "-n", "k8s.io", "images", "remove", image)


def test_the_iptables_init_container_has_what_iptables_legacy_needs(team, iptables_image, tmp_path):
    template = get("/apis/apps/v1/namespaces/sidekey-system/deployments/sidekey")["spec"]["template"]
    settings = yaml.safe_load(template["metadata"]["annotations"]["sidekey.dev/settings"])
    assert settings["tenantId"] == TENANT
    (tmp_path / "values.yaml").write_text(json.dumps(settings | {"iptablesImage": iptables_image}))
    body = yaml.safe_load(
        sidekey(
            "inject", "-n", team.name, "-f", "-", "--values", tmp_path / "values.yaml", input=json.dumps(pod())
        ).stdout
    )
    containers(body)[0]["args"].append("--backend=iptables")
    team.apply(body)
    team.logged("app")
    team.logged("app", "(iptables)", "-c", "sidekey-init")
