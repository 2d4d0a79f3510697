"""Planning for a live workload: the engine, plus the facts that only the cluster has."""

from collections.abc import Mapping

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.cluster.resources import NAMESPACES
from podgraft.engine.classic.support import SidecarSupport
from podgraft.engine.graft.model import Graft, SidecarMode
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import NAMESPACE_NAME
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.format import recorded_grafts
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.kube.patch import apply_patch
from podgraft.kube.selectors import selector_keys
from podgraft.live import preflight
from podgraft.live.configs import ConfigReader
from podgraft.live.options import ApplyRequest
from podgraft.live.sidecar_support import SidecarProber

# Beyond this many, memory counts for more than time.
_MOST_KEPT = 1000


def reads_namespace_labels(graft: Graft) -> bool:
    return bool(selector_keys(graft.match.namespace_selector or {}) - {NAMESPACE_NAME})


def changes_pods(workload: Obj, planned: Plan) -> bool:
    """Whether the plan does more than keep the record."""
    return bool(planned.patch) and pod_template(planned.result) != pod_template(workload)


class Planner:
    """Facts are fetched when a plan first needs them, so a run with nothing to do asks for few."""

    def __init__(self, client: Client, request: ApplyRequest) -> None:
        self._client, self._request = client, request
        self._configs = ConfigReader(client)
        self._needs_labels = any(map(reads_namespace_labels, request.grafts))
        self._labels: dict[str, Mapping[str, str]] = {}
        self._kept: dict[tuple[str, str], Plan] = {}
        self._prober = SidecarProber(client)

    async def preview(self, workload: Obj, support: SidecarSupport | None = None) -> Plan:
        """Enough to tell whether there is work to do: a sidecar that is there keeps its form anyway."""
        namespace = workload["metadata"]["namespace"]
        facts = Facts(
            namespace_labels=await self._labels_of(namespace), helper_image=self._request.options.helper_image
        )
        if support:
            facts = structs.replace(facts, native_sidecars=support.native, sidecar_reason=support.reason)
        grafts, retract, target = self._request.grafts, self._request.retract, Target(workload, live=True)
        planned = plan(grafts, target, facts, retract=retract)
        if planned.unseen_configs:
            configs = await self._configs.read(namespace, planned.unseen_configs)
            planned = plan(grafts, target, structs.replace(facts, configs=configs), retract=retract)
        return planned

    def keep(self, workload: Obj, sketched: Plan) -> None:
        """Save `plan` the work of sketching this version of the workload again."""
        if len(self._kept) < _MOST_KEPT:
            self._kept[_version_of(workload)] = structs.replace(sketched, result={})

    async def plan(self, workload: Obj) -> Plan:
        """The plan to write. If a check fails, its patch is empty and its grafts are refused."""
        if planned := self._kept.pop(_version_of(workload), None):
            planned = structs.replace(planned, result=apply_patch(workload, planned.patch))
        else:
            planned = await self.preview(workload)
        if not changes_pods(workload, planned):
            return planned
        findings: list[Finding] = []
        if any(_may_be_native(graft) and graft.id in planned.matched for graft in self._request.grafts):
            support = await self._prober.support(workload)
            findings += support.findings(display_name(workload))
            planned = await self.preview(workload, support)
        if self._request.grafts and changes_pods(workload, planned):
            checked = await self._check(workload, planned.result)
            if self._request.options.force:
                checked = list(map(_forced, checked))
            elif any(finding.severity is Severity.ERROR for finding in checked):
                planned = structs.replace(planned, patch=[], result=workload, refused=planned.matched)
            findings += checked
        return structs.replace(planned, findings=(*planned.findings, *findings))

    async def _check(self, before: Obj, after: Obj) -> list[Finding]:
        uses = preflight.new_config_uses(before, after)
        configs = await self._configs.read(before["metadata"]["namespace"], (use.ref for use in uses))
        findings = list(preflight.config_findings(before, uses, configs))
        if applier := preflight.applier_of(before):
            carried = recorded_grafts(before)
            original = (
                plan((), Target(before, live=True), Facts(), retract=carried).result if carried else before
            )
            findings += preflight.next_deploy_findings(original, before, after, applier)
        return findings

    async def _labels_of(self, namespace: str) -> Mapping[str, str] | None:
        if self._needs_labels and namespace not in self._labels:
            if None in self._request.scope.namespaces:
                found = await self._client.list(NAMESPACES, metadata_only=True)
            else:
                found = [await self._client.get(NAMESPACES, namespace, metadata_only=True)]
            self._labels |= {each["metadata"]["name"]: each["metadata"].get("labels") or {} for each in found}
        return self._labels.get(namespace)


def _may_be_native(graft: Graft) -> bool:
    return graft.has_sidecars and graft.sidecar_mode is not SidecarMode.CLASSIC


def _version_of(workload: Obj) -> tuple[str, str]:
    return workload["metadata"]["uid"], workload["metadata"]["resourceVersion"]


def _forced(finding: Finding) -> Finding:
    if finding.severity is not Severity.ERROR:
        return finding
    return structs.replace(finding, severity=Severity.WARNING, fix="")
