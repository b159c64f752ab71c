"""Against moto, which enforces IAM's rules."""

import copy
import json
import re

import boto3
import pytest
import requests
import yaml

from support.clouds import serving
from support.shell import background, eventually, refusal, run
from support.trust import Cloud, example

MOTO = "http://127.0.0.1:5000"
POLICY = "arn:aws:iam::123456789012:policy/sidekey/team-app-read"
PROVIDER = "arn:aws:iam::123456789012:oidc-provider/issuer.test"


class Aws(Cloud):
    denied = "AccessDenied"
    variables = {"AWS_ENDPOINT_URL": "http://127.0.0.1:5001", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    iam = boto3.client(
        "iam", endpoint_url=MOTO, region_name="us-east-1", aws_access_key_id="a", aws_secret_access_key="b"
    )

    def answer(self, request, body):
        # Small pages, so that paging is needed.
        body += b"&MaxItems=2" * bool(re.search(b"Action=List(Roles|Policies)&", body))
        headers = {name: request.headers[name] for name in ["Authorization", "Content-Type"]}
        answer = requests.post(MOTO, body, headers=headers, timeout=30)
        return answer.status_code, answer.content

    def error(self, status, code):
        return (
            status,
            f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>".encode(),
            {"Retry-After": "0"},
        )

    def writes(self, call):
        return not re.search("Action=(Get|List)", call)

    def reset(self):
        requests.post(f"{MOTO}/moto-api/reset", timeout=30)

    def state(self):
        def document(policy):
            return self.iam.get_policy_version(PolicyArn=policy["Arn"], VersionId=policy["DefaultVersionId"])[
                "PolicyVersion"
            ]["Document"]

        def attached(role):
            return sorted(
                it["PolicyName"]
                for it in self.iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]
            )

        return {
            "providers": [it["Arn"] for it in self.iam.list_open_id_connect_providers()["OpenIDConnectProviderList"]],
            "roles": {
                it["RoleName"]: (it["AssumeRolePolicyDocument"], attached(it)) for it in self.iam.list_roles()["Roles"]
            },
            "policies": {it["PolicyName"]: document(it) for it in self.iam.list_policies(Scope="Local")["Policies"]},
        }


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with background("moto_server", "-p", "5000", stderr=(tmp_path_factory.mktemp("moto") / "log").open("w")):
        eventually("moto", lambda: run("curl", "-s", f"{MOTO}/moto-api/", check=False).returncode == 0)
        yield


@pytest.fixture
def aws(moto):
    aws = Aws()
    aws.reset()
    with serving(("127.0.0.1", 5001), aws.handle):
        yield aws


def version(number):
    document = example("aws")
    document["serviceAccounts"][0]["aws"]["policies"][0]["statements"][0]["Resource"] = (
        f"arn:aws:s3:::bucket-{number}/a+b&c/*"
    )
    return document


NOTHING = {"providers": [], "roles": {}, "policies": {}}


def test_create_change_the_attached_policy_seven_times_and_delete(aws):
    assert "+ AWS role team-app" in aws.trust("plan", example("aws")).stdout and aws.state() == NOTHING
    account = yaml.safe_load(aws.trust("apply", example("aws")).stdout)
    role = aws.iam.get_role(RoleName="team-app")["Role"]
    assert account["metadata"]["annotations"]["sidekey.dev/aws-role-arn"] == role["Arn"]
    [statement] = role["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Principal"] == {"Federated": PROVIDER}
    assert statement["Condition"] == {
        "StringEquals": {"issuer.test:sub": "system:serviceaccount:team:app", "issuer.test:aud": "sts.amazonaws.com"}
    }

    for number in range(7):
        aws.trust("apply", version(number))
        assert not any("Detach" in call for call in aws.calls)
        assert (
            aws.state()["policies"]["team-app-read"]["Statement"]
            == version(number)["serviceAccounts"][0]["aws"]["policies"][0]["statements"]
        )
    assert [it["VersionId"] for it in aws.iam.list_policy_versions(PolicyArn=POLICY)["Versions"]] == [
        "v4",
        "v5",
        "v6",
        "v7",
        "v8",
    ]
    assert "nothing to change" in aws.trust("apply", version(6)).stderr and not any(map(aws.writes, aws.calls))

    changed = version(6)
    changed["serviceAccounts"].append(
        {
            "name": "second",
            "namespace": "team",
            "aws": {"role": "team-app", "sessionDuration": 7200},
        }
    )
    aws.trust("apply", changed)
    now = aws.iam.get_role(RoleName="team-app")["Role"]
    assert (now["RoleId"], now["MaxSessionDuration"], len(now["AssumeRolePolicyDocument"]["Statement"])) == (
        role["RoleId"],
        7200,
        2,
    )

    aws.trust("delete", changed)
    assert aws.state() == NOTHING
    assert "nothing to change" in aws.trust("delete", changed).stderr


@pytest.mark.parametrize(("verb", "earlier_versions"), [("apply", 0), ("apply", 5), ("delete", 3)])
def test_a_failure_at_every_call_in_turn(aws, verb, earlier_versions):
    def prepare():
        aws.reset()
        if earlier_versions:
            aws.trust("apply", version(0))
        for _ in range(1, earlier_versions):
            document = json.dumps(
                {"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}]}
            )
            aws.iam.create_policy_version(PolicyArn=POLICY, PolicyDocument=document, SetAsDefault=True)

    aws.survives_a_cut_at_every_call(verb, version(9), prepare, aws.state)


def test_what_others_made_or_use_is_left(aws):
    aws.trust("apply", example("aws"))
    trust = json.dumps(
        {
            "Version": "2012-10-17",
            "Statement": [
                {"Effect": "Allow", "Principal": {"Federated": PROVIDER}, "Action": "sts:AssumeRoleWithWebIdentity"}
            ],
        }
    )
    for name in ["a", "b", "c", "theirs"]:
        aws.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust if name == "theirs" else "{}")
    aws.iam.attach_role_policy(RoleName="theirs", PolicyArn=POLICY)

    other_file = example("aws") | {"name": "other"}
    assert "this trust file did not make it" in refusal(aws.trust("apply", other_file, check=False))
    assert "nothing to change" in aws.trust("delete", other_file).stderr
    said = aws.trust("delete", example("aws")).stderr
    assert "also attached to theirs" in said and "the role theirs trusts it" in said
    state = aws.state()
    assert (state["providers"], sorted(state["roles"]), state["roles"]["theirs"][1]) == (
        [PROVIDER],
        ["a", "b", "c", "theirs"],
        ["team-app-read"],
    )


def test_what_leaves_the_file_is_removed_but_not_anothers_attachment(aws):
    document = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}]}
    )
    listed, added = (
        aws.iam.create_policy(PolicyName=name, PolicyDocument=document)["Policy"]["Arn"] for name in ["listed", "added"]
    )
    full = example("aws")
    full["serviceAccounts"][0]["aws"]["attach"] = [listed]
    aws.trust("apply", full)
    aws.iam.attach_role_policy(RoleName="team-app", PolicyArn=added)
    bare = copy.deepcopy(full)
    bare["serviceAccounts"][0]["aws"] = {"role": "team-app"}
    aws.trust("apply", bare)
    assert (aws.state()["roles"]["team-app"][1], sorted(aws.state()["policies"])) == (["added"], ["added", "listed"])


def test_throttling_is_retried_within_bounds_and_a_missing_permission_is_named(aws):
    aws.trouble = lambda _: "denied" if "CreateRole" in aws.calls[-1] else None
    assert "you lack the permission iam:CreateRole" in refusal(aws.trust("apply", example("aws"), check=False))
    aws.trouble = lambda number: "throttled" if number % 3 else None
    aws.trust("apply", example("aws"))
    assert aws.state()["roles"]["team-app"][1] == ["team-app-read"]
    aws.trouble = lambda _: "throttled"
    assert "Throttling" in refusal(aws.trust("plan", example("aws"), check=False)) and len(aws.calls) == 7


def test_another_cluster_and_an_inline_policy_leave_the_role(aws):
    aws.trust("apply", example("aws"))
    before, elsewhere = aws.state(), example("aws") | {"issuer": "https://staging.test"}
    assert "for this issuer" in refusal(aws.trust("apply", elsewhere, check=False))
    aws.trust("delete", elsewhere)
    aws.iam.put_role_policy(
        RoleName="team-app", PolicyName="own", PolicyDocument=json.dumps(before["policies"]["team-app-read"])
    )
    assert "the inline policy own" in aws.trust("delete", example("aws")).stderr and aws.state() == before
