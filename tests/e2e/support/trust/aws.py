"""IAM as moto plays it, behind a layer that keeps the rules which moto does not."""

import contextlib
import re
from urllib.parse import parse_qsl

import boto3
import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from ..clouds import serving
from ..shell import background, eventually, run
from . import Cloud, iam_limits

MOTO = "http://127.0.0.1:5000"
POLICY = "arn:aws:iam::123456789012:policy/sidekey/team-app-read"
PROVIDER = "arn:aws:iam::123456789012:oidc-provider/issuer.test"
NOTHING = {"providers": [], "roles": {}, "policies": {}}


def signer_of(request, body, secrets):
    """The access key, if the signature is right. moto checks none, so botocore works it out."""
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([^/]+)/(\w+)/aws4_request, ?SignedHeaders=(\S+), ?Signature=(\w+)"
    key, region, service, names, signature = re.fullmatch(form, request.headers["Authorization"]).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    again = AWSRequest("POST", f"http://{request.headers['Host']}{request.path}", headers, body)
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(key, secrets[key]), service, region)
    is_right = (
        signature == signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
        and request.headers.get("X-Amz-Content-SHA256") in [None, signer.payload(again)]
        and (service == "sts" or region == "us-east-1")
    )
    return key if is_right else None


class Aws(Cloud):
    denied = "AccessDenied"
    page_size = 2
    iam = boto3.client(
        "iam", endpoint_url=MOTO, region_name="us-east-1", aws_access_key_id="a", aws_secret_access_key="b"
    )

    def __init__(self, variables):
        super().__init__(variables)
        self.secrets = {"a": "b"}
        self.allows = lambda key, form: True

    def answer(self, request, body):
        if not (key := signer_of(request, body, self.secrets)):
            return self.error(403, "SignatureDoesNotMatch")
        form = dict(parse_qsl(body.decode()))
        if not self.allows(key, form):
            return self.error(403, self.denied)
        if refusal := iam_limits.refusal(self.iam, form):
            return self.error(*refusal)
        if form["Action"] == "AddClientIDToOpenIDConnectProvider":
            return self.add_audience(form["OpenIDConnectProviderArn"], form["ClientID"])
        # Small pages, so that paging is needed.
        body += f"&MaxItems={self.page_size}".encode() * bool(re.search(b"Action=List(Roles|Policies)&", body))
        headers = {name: request.headers[name] for name in ["Authorization", "Content-Type"]}
        answer = requests.post(MOTO, body, headers=headers, timeout=30)
        return answer.status_code, iam_limits.as_iam_would_answer(answer.content)

    def add_audience(self, arn, audience):
        """moto lacks this call. By IAM's reference, an audience that is there already is no error."""
        provider = self.iam.get_open_id_connect_provider(OpenIDConnectProviderArn=arn)
        self.iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=arn)
        self.iam.create_open_id_connect_provider(
            Url=f"https://{provider['Url']}",
            ClientIDList=sorted({*provider["ClientIDList"], audience}),
            Tags=provider["Tags"],
        )
        return (
            200,
            b"<AddClientIDToOpenIDConnectProviderResponse><ResponseMetadata/></AddClientIDToOpenIDConnectProviderResponse>",
        )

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
            policies = self.iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]
            return sorted(policy["PolicyName"] for policy in policies)

        # Without the lock, a running controller could delete a role after it is listed and before it is read.
        with self.lock:
            providers = self.iam.list_open_id_connect_providers()["OpenIDConnectProviderList"]
            roles = self.iam.list_roles()["Roles"]
            policies = self.iam.list_policies(Scope="Local")["Policies"]
            return {
                "providers": [provider["Arn"] for provider in providers],
                "roles": {role["RoleName"]: (role["AssumeRolePolicyDocument"], attached(role)) for role in roles},
                "policies": {policy["PolicyName"]: document(policy) for policy in policies},
            }


@contextlib.contextmanager
def running_moto(folder):
    with background("moto_server", "-p", "5000", stderr=(folder / "moto.log").open("w")):
        eventually("moto", lambda: run("curl", "-s", f"{MOTO}/moto-api/", check=False).returncode == 0)
        yield


@contextlib.contextmanager
def empty_account():
    """Making an `Aws` resets moto."""
    aws = Aws({"AWS_ENDPOINT_URL": "http://127.0.0.1:5001", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"})
    with serving(("127.0.0.1", 5001), aws.handle):
        yield aws


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with running_moto(tmp_path_factory.mktemp("moto")):
        yield


@pytest.fixture
def aws(moto):
    with empty_account() as aws:
        yield aws
