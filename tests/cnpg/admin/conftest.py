import pytest

from tests.cnpg.operator.plugin import install_rights
from tests.support import clusters


@pytest.fixture(scope="module")
def installed():
    with clusters.shared() as kube:
        install_rights(kube)
        yield kube


@pytest.fixture
def kube(installed):
    """A namespace in an API server that knows Clusters and Archives, and runs no operator."""
    return installed.new_namespace()
