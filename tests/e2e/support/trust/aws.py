"""IAM as moto plays it, which enforces IAM's rules."""

import re

import boto3
import pytest
import requests

from ..clouds import serving
from ..shell import background, eventually, run
from . import Cloud

MOTO = "http://127.0.0.1:5000"
POLICY = "arn:aws:iam::123456789012:policy/sidekey/team-app-read"
PROVIDER = "arn:aws:iam::123456789012:oidc-provider/issuer.test"
NOTHING = {"providers": [], "roles": {}, "policies": {}}


class Aws(Cloud):
    denied = "AccessDenied"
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
    aws = Aws({"AWS_ENDPOINT_URL": "http://127.0.0.1:5001", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"})
    with serving(("127.0.0.1", 5001), aws.handle):
        yield aws
