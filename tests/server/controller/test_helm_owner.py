"""The controller takes a graft back from a Helm 3 workload, whose manifest is only in a Secret."""

import pytest

from tests.live.test_owners import deploy, manifest
from tests.server.harness import Server, env_of, graft, install_rights
from tests.support import clusters
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def home():
    with clusters.private(clusters.V1_34) as kube:
        yield install_rights(kube, "--set=readSecrets=true")


@pytest.mark.parametrize(("flags", "value"), [(["--read-secrets"], "new"), ([], "old")])
def test_an_adopted_value_stays_or_an_event_says_that_the_release_is_unread(home, tmp_path, flags, value):
    kube, server = home.new_namespace(), Server(home, tmp_path, *flags).start()

    def helm_upgrade(**variables):
        workload = manifest(**variables)
        workload["spec"]["replicas"] = 0
        deploy(kube, "helm3", tmp_path, workload)

    def wait_env(**expected):
        wait_for(lambda: env_of(kube.get("Deployment", "web")) == expected, f"web to have {expected}")

    def is_warned():
        return any("release shop could not be read" in event["message"] for event in kube.list("Event"))

    try:
        helm_upgrade(DB="old", LEVEL="own")
        kube.create(graft(env={"DB": "new", "LEVEL": "ours"}, target="Workloads"))
        wait_env(DB="new", LEVEL="ours")
        helm_upgrade(DB="new", LEVEL="own")
        wait_env(DB="new", LEVEL="ours")
        kube.delete("Graft", "g")
        wait_env(DB=value, LEVEL="own")
        wait_for(lambda: is_warned() == (not flags), "a warning only where the release is unread")
    finally:
        server.stop()
