"""Against moto, which enforces IAM's rules."""

import copy
import json

import pytest
import yaml

from support.shell import refusal
from support.trust import example
from support.trust.aws import NOTHING, POLICY, PROVIDER


def version(number):
    document = example("aws")
    document["serviceAccounts"][0]["aws"]["policies"][0]["statements"][0]["Resource"] = (
        f"arn:aws:s3:::bucket-{number}/a+b&c/*"
    )
    return document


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
    assert (now["RoleId"], now["MaxSessionDuration"]) == (role["RoleId"], 7200)
    [statement] = now["AssumeRolePolicyDocument"]["Statement"]
    subjects = statement["Condition"]["StringEquals"]["issuer.test:sub"]
    assert subjects == ["system:serviceaccount:team:app", "system:serviceaccount:team:second"]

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


def test_a_wrong_key_is_not_taken_for_a_missing_permission(aws):
    aws.variables["AWS_SECRET_ACCESS_KEY"] = "wrong"
    assert "GetCallerIdentity failed: SignatureDoesNotMatch" in refusal(aws.trust("plan", example("aws"), check=False))


def test_an_empty_variable_counts_as_unset(aws):
    aws.variables |= {"AWS_REGION": "", "AWS_DEFAULT_REGION": "us-iso-east-1", "AWS_ENDPOINT_URL": ""}
    document = example("aws")
    del document["serviceAccounts"][0]["aws"]["region"]
    assert "for the partition aws-iso, set" in refusal(aws.trust("plan", document, check=False))


def test_another_cluster_and_an_inline_policy_leave_the_role(aws):
    aws.trust("apply", example("aws"))
    before, elsewhere = aws.state(), example("aws") | {"issuer": "https://staging.test"}
    assert "for this issuer" in refusal(aws.trust("apply", elsewhere, check=False))
    aws.trust("delete", elsewhere)
    aws.iam.put_role_policy(
        RoleName="team-app", PolicyName="own", PolicyDocument=json.dumps(before["policies"]["team-app-read"])
    )
    assert "the inline policy own" in aws.trust("delete", example("aws")).stderr and aws.state() == before


def test_a_mistyped_attachment_stops_it_before_any_change(aws):
    document = example("aws")
    document["serviceAccounts"][0]["aws"]["attach"] = [POLICY, "arn:aws:iam::123456789012:policy/raed"]
    assert "policy/raed does not exist" in refusal(aws.trust("apply", document, check=False))
    assert aws.state() == NOTHING


def test_a_copy_that_kept_the_files_name_removes_nothing(aws):
    aws.trust("apply", example("aws"))
    before, copied = aws.state(), yaml.safe_load(yaml.safe_dump(example("aws")).replace("team", "billing"))
    copied["name"] = example("aws")["name"]
    assert "warning: a trust file named team-aws" in aws.trust("plan", copied).stderr
    for verb in ["apply", "delete"]:
        assert "system:serviceaccount:team:app" in refusal(aws.trust(verb, copied, check=False))
    assert aws.state() == before
    aws.trust("apply", copied, "--prune")
    assert list(aws.state()["roles"]) == ["billing-app"]
