import pytest

from support.fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def installed(installed_by_helm):
    pass
