import pytest

from support.agent import resolve_to_loopback
from support.clouds import NAMES, stand_in_clouds
from support.shell import require_sealed_network, run
from support.trust.aws import aws, moto  # noqa: F401
from support.trust.azure import arm  # noqa: F401
from support.trust.gcp import google  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def clouds():
    require_sealed_network()
    resolve_to_loopback(NAMES)
    with stand_in_clouds("127.0.0.1") as clouds:
        yield clouds


@pytest.fixture(autouse=True)
def empty_firewall(clouds):
    yield
    run("nft", "flush", "ruleset")
    for flag in ["-F", "-X"]:
        run("iptables-legacy", "-t", "nat", flag)
