import pytest

from tests.support import clusters


@pytest.fixture
def kube():
    with clusters.shared(clusters.V1_34_POLICIES) as kube:
        yield kube
