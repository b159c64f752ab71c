"""Fixtures of the suites that run on a cluster."""

import pytest

from . import kube


@pytest.fixture(scope="session")
def clouds():
    with kube.trusting_clouds() as clouds:
        yield clouds


@pytest.fixture
def new_namespace(clouds):
    made = []
    yield lambda **options: made.append(kube.Namespace(clouds, **options)) or made[-1]
    for namespace in made:
        namespace.empty()


@pytest.fixture
def team(new_namespace):
    return new_namespace()


@pytest.fixture(scope="session")
def installed_by_helm(clouds):
    """Under the hard quota and Pod Security restricted."""
    kube.Namespace(None, name=kube.SYSTEM, level="restricted")
    kube.helm_install(clouds, "-f", kube.EXAMPLES / "values-tolerations.yaml")
