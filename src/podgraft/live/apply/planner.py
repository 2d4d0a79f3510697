"""Plans for a live workload from the command line, and fetches the facts that only the cluster has."""

from functools import partial

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.delivery.health import runs_pods
from podgraft.engine.graft.model import Graft, SidecarMode
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.by_template import changed_views
from podgraft.engine.record.format import record_text
from podgraft.kube.admission.namespace_rules import NamespaceRules, kinds_to_read, new_misfits
from podgraft.kube.admission.pod_security import violations
from podgraft.kube.codes import Code
from podgraft.kube.fields.patch import apply_patch
from podgraft.kube.fields.paths import format_path
from podgraft.kube.findings import Finding, Severity, has_errors
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.live.apply.options import ApplyRequest
from podgraft.live.facts.configs import ConfigReader
from podgraft.live.facts.namespace_rules import NamespaceRulesReader
from podgraft.live.facts.namespaces import NamespaceReader, needs_namespace
from podgraft.live.facts.owners import OwnerFacts
from podgraft.live.facts.sidecar_support import SidecarProber
from podgraft.live.other_kinds import has_template_records
from podgraft.live.preflight import changes_pods, plan_with_configs, preflight

# Beyond this many, memory counts for more than time.
_MOST_KEPT = 1000


class Planner:
    """Makes the plans of one run. Facts are fetched on first need, so a run with no work asks for few."""

    def __init__(self, client: Client, request: ApplyRequest) -> None:
        self._client, self._request = client, request
        self._configs = ConfigReader(client)
        self._owner = OwnerFacts(client)
        self._rules = NamespaceRulesReader(client)
        self._needs_namespace = any(map(needs_namespace, request.grafts))
        self._namespaces = NamespaceReader(client)
        self._denied_namespaces: set[str] = set()
        self._kept: dict[tuple[str, str], Plan] = {}
        self._prober = SidecarProber(client)
        self._usual: Facts | None = None

    async def preview(self, workload: Obj) -> Plan:
        """A plan that is enough to tell whether there is work to do. It skips the checks before a write."""
        return await self._plan(workload, await self._facts(workload))

    def keep(self, workload: Obj, previewed: Plan) -> None:
        """Save `plan` the work of previewing this version of the workload again."""
        if len(self._kept) < _MOST_KEPT:
            self._kept[_version_of(workload)] = structs.replace(previewed, result={})

    async def plan(self, workload: Obj) -> Plan:
        """The plan to write. If a check fails, its patch is empty and its grafts are refused."""
        if planned := self._kept.pop(_version_of(workload), None):
            planned = structs.replace(planned, result=apply_patch(workload, planned.patch))
        else:
            planned = await self.preview(workload)
        if not (self._request.grafts and changes_pods(workload, planned)):
            return planned
        usual = await self._facts(workload)
        facts, findings = await self._more_facts(workload, planned, usual)
        if facts != usual:
            planned = await self._plan(workload, facts)
        checked = await self._configs.supply(
            workload["metadata"]["namespace"], partial(preflight, workload, planned)
        )
        checked = [_with_force(found, given=self._request.options.force) for found in checked]
        if has_errors(checked):
            planned = structs.replace(planned, patch=[], result=workload, refused=planned.matched)
        return structs.replace(planned, findings=(*planned.findings, *findings, *checked))

    async def _plan(self, workload: Obj, facts: Facts) -> Plan:
        request = self._request
        make_plan = partial(plan, request.grafts, Target(workload, live=True), retract=request.retract)
        return await self._configs.supply(
            workload["metadata"]["namespace"], partial(plan_with_configs, make_plan, facts)
        )

    async def _facts(self, workload: Obj) -> Facts:
        if self._usual is None:
            version = await self._client.kube_version()
            self._usual = Facts(helper_image=self._request.options.helper_image, kube_version=version)
        facts, namespace = self._usual, workload["metadata"]["namespace"]
        if self._needs_namespace:
            if not self._namespaces.knows(namespace):
                await self._namespaces.read(None if None in self._request.scope.namespaces else namespace)
            facts = self._namespaces.add_to(facts, namespace)
        facts = await self._owner.with_revisions(facts, workload)
        is_grafted = record_text(workload) is not None or has_template_records(workload) or facts.revisions
        return await self._owner.with_helm_manifest(facts, workload) if is_grafted else facts

    async def _more_facts(self, workload: Obj, previewed: Plan, facts: Facts) -> tuple[Facts, list[Finding]]:
        """Add the facts that bear on this change. The findings say what could not be checked."""
        name, findings = display_name(workload), []
        facts = await self._owner.with_helm_manifest(facts, workload)
        pairs = changed_views(workload, previewed.result)
        if any(_may_be_native(graft) and graft.id in previewed.matched for graft in self._request.grafts):
            support = await self._prober.support(pairs[0][0])
            facts = structs.replace(facts, native_sidecars=support.native, sidecar_reason=support.reason)
            findings += support.findings(name)
        templates = [(pod_template(before) or {}, pod_template(after) or {}) for before, after in pairs]
        kinds = list(dict.fromkeys(kind for pair in templates for kind in kinds_to_read(*pair)))
        lowers_security = any(_lowers_pod_security(*pair) for pair in templates)
        if lowers_security and facts.namespace_labels is None and not self._request.options.force:
            facts, unread = await self._with_security_level(facts, workload["metadata"]["namespace"])
            findings += unread
        if kinds and not self._request.options.force:
            rules, unread = await self._rules.read(workload["metadata"]["namespace"], kinds)
            if pod_template(workload) and not runs_pods(workload):
                # No pod can be harmed yet, and what the graft names may be installed after the workload.
                for code, path, reason, fix in new_misfits(
                    *templates[0], NamespaceRules(existing=rules.existing)
                ):
                    findings.append(Finding(code, Severity.WARNING, name, format_path(path), reason, fix))
                rules = structs.replace(rules, existing={})
            facts = structs.replace(facts, namespace_rules=rules)
            findings += unread
        return facts, findings

    async def _with_security_level(self, facts: Facts, namespace: str) -> tuple[Facts, list[Finding]]:
        """With the labels that hold the Pod Security level, or a note the first time that they are denied."""
        if not (self._namespaces.knows(namespace) or namespace in self._denied_namespaces):
            try:
                await self._namespaces.read(namespace)
            except ForbiddenError:
                self._denied_namespaces.add(namespace)
                message = f"The Pod Security level of {namespace} was not checked: that takes `get` on it."
                return facts, [Finding(Code.NOT_CHECKED, Severity.NOTE, "", "", message)]
        return self._namespaces.add_to(facts, namespace), []


def _lowers_pod_security(before: Obj, after: Obj) -> bool:
    """Whether the pod met a level, and would no longer."""
    return any(
        any(violations(after, level)) and not any(violations(before, level))
        for level in ("baseline", "restricted")
    )


def _may_be_native(graft: Graft) -> bool:
    return graft.has_sidecars and graft.sidecar_mode is not SidecarMode.CLASSIC


def _version_of(workload: Obj) -> tuple[str, str]:
    return workload["metadata"]["uid"], workload["metadata"]["resourceVersion"]


def _with_force(finding: Finding, *, given: bool) -> Finding:
    """With `--force` an error of the preflight is a warning. Without it, its fix mentions the flag."""
    if finding.severity is not Severity.ERROR:
        return finding
    if given:
        return structs.replace(finding, severity=Severity.WARNING, fix="")
    when = " if it is on its way" if finding.code is Code.MISSING_CONFIG else ""
    return structs.replace(finding, fix=f"{finding.fix}, or pass --force{when}")
