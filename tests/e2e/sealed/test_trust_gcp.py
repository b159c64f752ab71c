"""Against a strict stand-in for Google's IAM."""

import pytest

from support.clouds import GCP_ACCOUNT, GCP_PROVIDER
from support.shell import refusal
from support.trust import example
from support.trust.gcp import MEMBER, OTHERS, ROLE


def test_the_life_cycle_keeps_everyone_elses_bindings_through_a_race(google):
    assert MEMBER in google.trust("plan", example("gcp")).stdout and google.bindings == OTHERS
    late = {"role": "roles/viewer", "members": ["group:late@example.test"]}
    google.racing = [late]
    assert GCP_ACCOUNT in google.trust("apply", example("gcp")).stdout
    assert google.bindings == [OTHERS[0], {"role": ROLE, "members": [f"{MEMBER}-2", MEMBER]}, late]
    assert "nothing to change" in google.trust("apply", example("gcp")).stderr
    google.trust("delete", example("gcp"))
    assert google.bindings == [*OTHERS, late]


@pytest.mark.parametrize("verb", ["apply", "delete"])
def test_a_failure_at_every_call_in_turn(google, verb):
    google.variables["CLOUDSDK_AUTH_ACCESS_TOKEN"] = "operator"
    google.survives_a_cut_at_every_call(
        verb,
        example("gcp"),
        lambda: google.reset() or verb == "apply" or google.trust("apply", example("gcp")),
        lambda: google.bindings,
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (None, "providers create-oidc cluster --workload-identity-pool=demo-pool"),
        ({"disabled": True}, "disabled"),
        ({"oidc": {"issuerUri": "https://issuer.test/"}}, 'trusts the issuer "https://issuer.test/"'),
        ({"oidc": {"issuerUri": "https://issuer.test", "allowedAudiences": ["other"]}}, "does not allow the audience"),
        ({"attributeMapping": {"google.subject": "assertion.name"}}, "map it to assertion.sub"),
    ],
)
def test_the_provider_is_checked_and_explained(google, change, words):
    provider = google.resources.pop(GCP_PROVIDER)
    if change:
        google.resources[GCP_PROVIDER] = provider | change
    assert words in refusal(google.trust("apply", example("gcp"), check=False)) and google.bindings == OTHERS


def test_a_missing_permission_is_named(google):
    google.trouble = lambda _: "denied" if google.writes(google.calls[-1]) else None
    assert "you lack the permission iam.serviceAccounts.setIamPolicy" in refusal(
        google.trust("apply", example("gcp"), check=False)
    )
