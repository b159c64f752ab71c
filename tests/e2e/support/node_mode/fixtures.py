"""Fixtures of the suites that test node mode."""

import json

import pytest

from .. import installation
from ..kube import get
from ..shell import eventually, sidekey
from . import second_node
from .callers import recording


def pods_in_node_mode():
    pods = get("/api/v1/pods")["items"]
    return [it for it in pods if any("csi" in volume for volume in it["spec"].get("volumes", []))]


def control_pods():
    return [it for it in get("/api/v1/pods")["items"] if it["metadata"]["name"].startswith("control-")]


@pytest.fixture(autouse=True)
def with_second_node():
    """A pod in node mode cannot finish deleting without its supervisor, which the next test may remove."""
    second_node.ensure_up()
    yield
    eventually("the pods to go", lambda: not pods_in_node_mode(), seconds=second_node.PATIENCE)
    # Between two tests nothing stands in for the node. A control pod would report that refusal to the next test.
    eventually("the control pods to go", lambda: not control_pods(), seconds=second_node.PATIENCE)


def install(clouds, *flags, **options):
    values = json.dumps(second_node.values(clouds))
    arguments = ["install", "--wait", f"--timeout={second_node.PATIENCE}s", "-f", "-", *flags]
    return sidekey(*arguments, input=values, timeout=2 * second_node.PATIENCE, **options)


@pytest.fixture
def node_mode(clouds):
    """Installed by the CLI, with a ready supervisor on the second node."""
    installation.ensure_installed("node mode", lambda: install(clouds))
    second_node.wait_for_supervisor()


@pytest.fixture
def team(new_namespace):
    return new_namespace(level="restricted")


@pytest.fixture
def callers(clouds, team):
    with recording(clouds, team) as callers:
        yield callers
