"""Adding sidecars to a workload through the engine, as every entry point does."""

import asyncio

from podgraft.cluster.client import Client
from podgraft.cluster.kubeconfig import load_connection
from podgraft.engine.classic.support import offline_support
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.live.facts.sidecar_support import probe_sidecar_support
from tests.support.images import BUSYBOX

OLD = offline_support("1.25")
NEW = offline_support("1.29")


def graft(*sidecars, **spec):
    metadata = {"name": "sidecars"}
    spec = {"sidecars": list(sidecars), **spec}
    return {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": metadata, "spec": spec}


def planned(workload, *sidecars, support=OLD, **spec):
    facts = Facts(native_sidecars=support.native, sidecar_reason=support.reason, helper_image=BUSYBOX)
    return plan([parse_graft(graft(*sidecars, **spec))], Target(workload), facts)


def grafted(workload, *sidecars, **options):
    result = planned(workload, *sidecars, **options)
    assert result.patch and not result.refused, result.findings
    return result.result


def with_client(kube, use):
    async def run():
        async with Client(load_connection(str(kube.kubeconfig))) as client:
            return await use(client)

    return asyncio.run(run())


def probed(kube, workload=None, **options):
    return with_client(kube, lambda client: probe_sidecar_support(client, workload, **options))


def strip_restart_policy(pod):
    """What a webhook does that was built with Kubernetes types older than 1.28."""
    for container in pod["spec"].get("initContainers", []):
        container.pop("restartPolicy", None)
    return pod
