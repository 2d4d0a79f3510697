"""Proves that a Cluster can be recovered: recover it into a scratch Cluster, run a query, and delete that."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from podgraft.cluster.client import Client, request_for
from podgraft.cluster.errors import ApiError, NotFoundError, is_transient
from podgraft.cluster.resources import PODS, Resource
from podgraft.cnpg.admin.archiving_rules import ArchivingEvidence, bootstrap_findings
from podgraft.cnpg.admin.evidence import CLUSTER_LABEL, events_of, pods_of
from podgraft.cnpg.admin.scratch_cluster import application_database, scratch_cluster
from podgraft.cnpg.operator.bootstrap import BOOTSTRAP_CONTAINER
from podgraft.cnpg.operator.lookups import fetch_archive
from podgraft.cnpg.stores import CLUSTERS, DRILL_LABEL, own_store
from podgraft.diagnose.rollout.pod_status import condition, container_statuses
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name

DEFAULT_QUERY = (
    "select datname as database, pg_size_pretty(pg_database_size(oid)) as size "
    "from pg_database where not datistemplate order by 1"
)

_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
_POLL_SECONDS = 1
_CLEAN_UP_SECONDS = 120


class DrillOptions(NamedTuple):
    """What the user asked for. `database` is by default the Cluster's application database."""

    target_time: datetime | None
    query: str
    database: str | None
    keep: bool
    timeout: float


class Drill:
    """One drill. Its attributes hold what is known so far, also after an interruption."""

    def __init__(
        self, client: Client, cluster: Obj, options: DrillOptions, say: Callable[[str], None]
    ) -> None:
        self._client, self._cluster, self._options, self._say = client, cluster, options, say
        self._namespace: str = cluster["metadata"]["namespace"]
        self._doing = "creating it"
        self._interrupted = asyncio.Event()
        self.scratch: Obj | None = None
        self.recovery_seconds: float | None = None
        self.output: str | None = None
        self.deleted = False
        self.findings: list[Finding] = []

    def interrupt(self) -> None:
        """Stop waiting for the recovery or the query. The creation and the deletion are never cut short."""
        self._interrupted.set()

    async def run(self) -> None:
        manifest = await self._manifest()
        if self._interrupted.is_set():
            return
        try:
            self.scratch = await self._client.create(CLUSTERS, manifest)
        except PodgraftError as error:
            if is_transient(error):
                # The answer was lost, but the request may have been carried out.
                self.scratch = await self._find_own(manifest)
            if self.scratch is None:
                raise
        try:
            self._say(f"recovering into {display_name(self.scratch)}")
            await self._until_interrupted(self._recover_and_query(self.scratch))
        except PodgraftError as error:
            self._fail(str(error))
        finally:
            await self._clean_up(self.scratch)

    async def _until_interrupted(self, work: Coroutine[Any, Any, None]) -> None:
        tasks = asyncio.create_task(work), asyncio.create_task(self._interrupted.wait())
        done, _ = await asyncio.wait(
            tasks, timeout=self._options.timeout, return_when=asyncio.FIRST_COMPLETED
        )
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        if not done:
            self._fail(
                f"no result in {self._options.timeout:g} s. Last seen: {self._doing}", "raise --timeout"
            )
        elif tasks[0] in done:
            tasks[0].result()

    async def _find_own(self, manifest: Obj) -> Obj | None:
        """The name has a random part, so one with our label is ours."""
        found = await self._client.find(CLUSTERS, manifest["metadata"]["name"], self._namespace)
        is_ours = dig(found, "metadata", "labels", DRILL_LABEL) == self._cluster["metadata"]["name"]
        return found if is_ours else None

    async def _manifest(self) -> Obj:
        cluster, suffix, target = self._cluster, secrets.token_hex(3), self._options.target_time
        archive = await fetch_archive(self._client, self._namespace, own_store(cluster))
        account = dig(cluster, "spec", "serviceAccountName")
        if not (account or archive.has_keys):
            # A cloud grants access to a ServiceAccount by name. CloudNativePG can share one from 1.29.
            sharing = scratch_cluster(cluster, suffix, target, cluster["metadata"]["name"])
            tried = await self._client.create(CLUSTERS, sharing, dry_run=True, warnings=[])
            account = dig(tried, "spec", "serviceAccountName")
        return scratch_cluster(cluster, suffix, target, account)

    async def _recover_and_query(self, scratch: Obj) -> None:
        started, primary = time.monotonic(), None
        while not primary and not self.findings:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                primary = await self._ready_primary(scratch)
            except PodgraftError as error:
                # A recovery can take hours, and must outlast a restart of the API server.
                if not is_transient(error):
                    raise
        if primary:
            self.recovery_seconds = round(time.monotonic() - started, 1)
            await self._query(primary)

    async def _ready_primary(self, scratch: Obj) -> str | None:
        """Adds to `findings` if the recovery has failed."""
        current = await self._client.get(CLUSTERS, scratch["metadata"]["name"], self._namespace)
        if condition(current, "Ready").get("status") == "True":
            return str(current["status"]["currentPrimary"])
        pods, events = await pods_of(self._client, current), await events_of(self._client, current)
        self.findings += bootstrap_findings(ArchivingEvidence(current, events=events))
        for pod in pods:
            if not self.findings and (container := _failed_container(pod)):
                reason = await self._reason_in_log(pod, container)
                self._fail(f"the recovery failed in {pod['metadata']['name']}: {reason}")
        doing = "; ".join([dig(current, "status", "phase") or "waiting for the operator", *_obstacles(pods)])
        if doing != self._doing:
            self._doing = doing
            self._say(doing)
        return None

    async def _reason_in_log(self, pod: Obj, container: str) -> str:
        request = request_for("get", PODS, self._namespace, pod["metadata"]["name"], "log")
        try:
            log = await self._client.transport.read(
                request._replace(params={"container": container, "tailLines": 200})
            )
        except ApiError as error:
            return str(error)
        return failure_in_log(log)

    async def _query(self, pod: str) -> None:
        self._doing = "running the query"
        database = self._options.database or application_database(self._cluster).get("database") or "postgres"
        command = psql_command(database, self._options.query)
        done = await self._client.exec(
            pod, self._namespace, "postgres", command, timeout=self._options.timeout
        )
        self.output = done.stdout.decode(errors="replace")
        if done.status:
            complaint = done.stderr.decode(errors="replace").strip()
            self._fail(f"the database recovered, but the query failed: {complaint}")

    def _fail(self, message: str, fix: str = "") -> None:
        fix = fix or (
            "" if self._options.keep else "to look into the scratch Cluster, run it again with --keep"
        )
        self.findings.append(
            Finding(Code.DRILL_FAILED, Severity.ERROR, display_name(self._cluster), "", message, fix)
        )

    async def _clean_up(self, scratch: Obj) -> None:
        name = scratch["metadata"]["name"]
        removal = kubectl(scratch, "delete", "clusters.postgresql.cnpg.io", name)
        if self._options.keep:
            self._say(f"kept. To delete it: {removal}")
            return
        self._say(f"deleting {display_name(scratch)}")
        try:
            with suppress(NotFoundError):
                await self._client.delete(CLUSTERS, name, self._namespace, uid=scratch["metadata"]["uid"])
            self.deleted = True
            await self._wait_until_gone(scratch)
        except (PodgraftError, TimeoutError) as error:
            reason = str(error) or "they are slow to go"
            message = f"the scratch Cluster {name} or its volumes may be left: {reason}"
            look = kubectl(scratch, "get", "pods,pvc", "-l", f"{CLUSTER_LABEL}={name}")
            self._fail(message, look if self.deleted else removal)

    async def _wait_until_gone(self, scratch: Obj) -> None:
        """Kubernetes deletes what the Cluster owns. The volumes' claims go last."""
        labels = f"{CLUSTER_LABEL}={scratch['metadata']['name']}"
        async with asyncio.timeout(_CLEAN_UP_SECONDS):
            while await self._client.list(_CLAIMS, self._namespace, labels=labels, metadata_only=True):
                await asyncio.sleep(_POLL_SECONDS)


def psql_command(database: str, query: str) -> list[str]:
    """psql would read a bare name like `host=pg-rw` or a URL as an address, and run the query there."""
    name = database.replace("\\", "\\\\").replace("'", "\\'")
    return ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--dbname=dbname='{name}'", f"--command={query}"]


def _failed_container(pod: Obj) -> str | None:
    """The one that recovers, if it failed: a Job's main container, or an instance's bootstrap container."""
    wanted = dig(pod, "metadata", "labels", "cnpg.io/jobRole") or BOOTSTRAP_CONTAINER
    for status in container_statuses(pod):
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        if status["name"] == wanted and dig(ended, "exitCode"):
            return str(wanted)
    return None


def _obstacles(pods: list[Obj]) -> Iterator[str]:
    """What keeps a pod from starting, such as no node or no image. It may pass, so it only is shown."""
    for pod in pods:
        causes = [
            condition(pod, "PodScheduled"),
            *(dig(status, "state", "waiting") for status in container_statuses(pod)),
        ]
        yield from (cause["message"] for cause in causes if dig(cause, "message"))


def failure_in_log(log: bytes) -> str:
    """PostgreSQL's reason if it gave one, else the instance manager's. Their log has a JSON object a line."""
    fatal, errors = [], []
    for line in log.splitlines():
        with suppress(msgspec.DecodeError):
            entry = msgspec.json.decode(line, type=dict)
            record = entry.get("record") or {}
            # 57P03 is a client that was turned away because the recovery was still going on.
            if record.get("error_severity") in ("FATAL", "PANIC") and record.get("sql_state_code") != "57P03":
                fatal.append(record.get("message"))
            errors.append(entry.get("error"))
    return str(next(filter(None, [*fatal, *reversed(errors)]), "its log gives no reason"))
