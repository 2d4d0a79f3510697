"""Lists the pods of one workload."""

from podgraft.cluster.client import Client
from podgraft.cluster.resources import PODS
from podgraft.diagnose.rollout.evidence import pod_selector
from podgraft.diagnose.rollout.other_kinds import pods_of
from podgraft.diagnose.wording import namespace_of
from podgraft.kube.objects import Obj


async def selected_pods(client: Client, workload: Obj) -> list[Obj]:
    """Those that its selector picks. Some may belong to another workload."""
    return await client.list(PODS, namespace_of(workload), labels=pod_selector(workload) or "")


async def pods_of_view(client: Client, view: Obj) -> list[Obj]:
    """The pods of the object that a view stands for, as far as they can be told."""
    return pods_of(view, await selected_pods(client, view))
