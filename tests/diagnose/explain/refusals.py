"""Error messages drawn from real API servers."""

import copy

import pytest

from tests.support.kube import ApiError
from tests.support.pod_identity import add_pod_identity
from tests.support.workloads import container, pod

PLUGIN = ["SPOOL_DIRECTORY", "CUSTOM_CNPG_GROUP", "CUSTOM_CNPG_VERSION"]


def env(*names):
    return [{"name": name, "value": name.lower()} for name in names]


def refusal(action) -> str:
    with pytest.raises(ApiError) as raised:
        action()
    return raised.value.message


def refused_edit(kube, live, edit) -> str:
    """`edit` changes a copy of the pod's spec in place."""
    changed = copy.deepcopy(live)
    edit(changed["spec"])
    return refusal(lambda: kube.replace(changed, dry_run=True))


def database_pod(kube):
    own = env("PGDATA", "PGHOST", "PGPORT", "PSQL_HISTORY")
    sidecar = container("backup", env=[*own, *env(*PLUGIN)])
    app = container("postgres", env=own, resources={"limits": {"cpu": "1"}})
    return kube.create(add_pod_identity(pod("db-1", initContainers=[sidecar], containers=[app])))


def rebuild_sidecar(spec):
    """The app's variables as they are now, then the plugin's own."""
    spec["initContainers"][0]["env"] = [*spec["containers"][0]["env"], *env(*PLUGIN)]
