"""Has a Cluster's own sidecar inspect its store, which may be reachable only from the pods."""

from datetime import datetime

import msgspec

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cnpg.admin.evidence import pods_of
from podgraft.cnpg.operator.archiver import SIDECAR, SIDECAR_COMMAND
from podgraft.cnpg.report import StoreReport
from podgraft.diagnose.rollout.pod_status import container_statuses
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj, dig


class NoSidecarError(PodgraftError):
    """No sidecar can be asked. The store may still be readable from this machine."""


async def ask_sidecar(
    client: Client, cluster: Obj, target_time: datetime | None, seconds: float
) -> StoreReport:
    """The primary's is asked if it runs, since only that knows the backlog."""
    primary = dig(cluster, "status", "currentPrimary")
    command = [*SIDECAR_COMMAND, "--report", *([f"--target-time={target_time}"] if target_time else [])]
    try:
        running = [pod["metadata"]["name"] for pod in await pods_of(client, cluster) if _runs_sidecar(pod)]
        if not running:
            raise NoSidecarError(f"no pod of the Cluster runs the container {SIDECAR}")
        pod = primary if primary in running else running[0]
        done = await client.exec(pod, cluster["metadata"]["namespace"], SIDECAR, command, timeout=seconds)
    except ForbiddenError as error:
        raise NoSidecarError(str(error)) from error
    complaint = done.stderr.decode(errors="replace").strip()
    # argparse's words, from a release without the flag.
    if done.status == 2 and complaint.startswith("usage:"):
        raise NoSidecarError(f"the sidecar's image in {pod} is older than this command")
    if done.status:
        last_line = complaint.rpartition("\n")[2].removeprefix("podgraft: ")
        raise PodgraftError(
            f"the sidecar in {pod} cannot inspect the store: {last_line or f'status {done.status}'}"
        )
    try:
        return msgspec.json.decode(done.stdout, type=StoreReport)
    except msgspec.DecodeError as error:
        raise NoSidecarError(
            f"the sidecar in {pod} is of a newer release than this command: {error}"
        ) from None


def _runs_sidecar(pod: Obj) -> bool:
    return any(each["name"] == SIDECAR and dig(each, "state", "running") for each in container_statuses(pod))
