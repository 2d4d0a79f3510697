"""Grafts with params, defaults and CEL in the lifecycle hook of a real plugin process."""

from tests.cnpg.operator import shapes
from tests.cnpg.operator.plugin import Plugin, install_rights
from tests.cnpg.operator.shapes import container, instance_pod, variables
from tests.cnpg.operator.test_lifecycle import edit, new_cluster, refusal
from tests.support import clusters


def test_a_changed_param_changes_the_digest_so_that_the_operator_rolls_the_pods(plugin, kube):
    agent = {"name": "agent", "image": "agent:1", "args": ["--level=$(podgraft.params.level)"]}
    spec = {"params": {"level": {"annotation": "level", "default": "info"}}, "sidecarMode": "Plain"}
    kube.create(shapes.graft("tuned", sidecars=[agent], defaults=edit("postgres", workingDir="/"), **spec))
    cluster = new_cluster(kube, grafts="tuned")
    first = plugin.grafted(cluster, instance_pod(cluster))
    assert (first["spec"]["containers"][-1], container(first, "postgres")["workingDir"]) == (
        agent | {"args": ["--level=info"]},
        "/",
    )
    kube.patch("Namespace", kube.namespace, {"metadata": {"annotations": {"level": "debug"}}})
    second = kube.create(plugin.grafted(cluster, instance_pod(cluster)), dry_run=True)
    assert container(second, "agent")["args"] == ["--level=debug"]
    assert len({variables(pod, "postgres")["PODGRAFT_DIGEST"] for pod in (first, second)}) == 2


def test_only_a_cluster_graft_may_use_cel(plugin, kube):
    name, template = kube.namespace, edit("postgres", env=[{"name": "TAG", "value": {"cel": "image.tag"}}])
    kube.create(shapes.graft(name, "ClusterGraft", template=template))
    kube.on_exit(lambda: kube.delete("ClusterGraft", name))
    cluster = new_cluster(kube, grafts=name)
    assert variables(plugin.grafted(cluster, instance_pod(cluster)), "postgres")["TAG"] == "17"
    kube.create(shapes.graft(name, template=template))
    assert "only a ClusterGraft may use CEL" in refusal(plugin, cluster)


def test_with_the_flag_a_namespaced_graft_may_use_cel(kube):
    with clusters.shared() as home:
        plugin = Plugin(home, install_rights(home), "--namespaced-cel")
        template = edit("postgres", env=[{"name": "TAG", "value": {"cel": "image.tag"}}])
        kube.create(shapes.graft("own", template=template))
        cluster = new_cluster(kube, grafts="own")
        assert variables(plugin.grafted(cluster, instance_pod(cluster)), "postgres")["TAG"] == "17"
