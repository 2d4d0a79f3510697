"""Choosing which of the grafts' `defaults` a template gets: those for fields that nothing has settled.

Defaults are written after all other claims, so they never conflict. One that would still make the pod
invalid is found afterwards, by `engine/attempts/unfit_defaults.py`.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector, about, finding
from podgraft.engine.graft.claims import Claim, Op, is_container_path
from podgraft.engine.graft.model import Graft, GraftPrecedence
from podgraft.engine.merge.conflicts import WinningClaims
from podgraft.engine.merge.write import TemplateWriter
from podgraft.engine.record.undo import holds
from podgraft.kube.admission.namespace_rules import NamespaceRules
from podgraft.kube.codes import Code
from podgraft.kube.fields.compare import canonical_field
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.fields.shapes import TEMPLATE, Form
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig
from podgraft.kube.pod.tolerations import is_default_toleration
from podgraft.kube.syntax.quantities import millis

_POD_CONTEXT = ("spec", "securityContext")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_USER_FIELDS = ("runAsUser", "runAsNonRoot")


class DefaultWriter:
    """Writes defaults into the template of one attempt."""

    def __init__(
        self,
        context: PlanContext,
        writer: TemplateWriter,
        precedences: Sequence[GraftPrecedence],
        collector: FindingCollector,
        unfit: Collection[Path],
    ) -> None:
        """`precedences` come strongest first. `unfit` are the fields whose defaults are left out."""
        self._context, self._writer, self._collector, self._unfit = context, writer, collector, unfit
        self._from_limit_ranges = _given_by_limit_ranges(context.facts.namespace_rules)
        self._grafts = {precedence.id: precedence for precedence in precedences}
        self._places = {graft: place for place, graft in enumerate(self._grafts)}
        # Read before any default is written: one default does not settle a field for another.
        self._pod_context = get(writer.template, _POD_CONTEXT) or {}
        self._claimed: dict[Path, Claim] = {}
        self._read = 0

    def write(self, claims: Iterable[Claim]) -> None:
        """Of two defaults for one field, the stronger graft's counts, and within a graft the first."""
        writer = self._writer
        for claim in writer.satisfied[self._read :]:
            if claim.op is not Op.REMOVE:
                self._claimed.setdefault(claim.path, claim)
        self._read = len(writer.satisfied)
        if len(self._grafts) > 1:
            claims = sorted(claims, key=lambda claim: self._places[claim.graft])
        winners, users, timings = WinningClaims(writer.template), [], []
        for claim in claims:
            path = claim.path
            if path in self._claimed or not self._is_open(path):
                continue
            self._claimed[path] = claim
            if len(path) == 5 and path[3] == "env" and self._comes_from_env_from(claim, winners):
                continue
            if path in self._unfit or self._is_left_out(claim, self._why_unfit(claim)):
                continue
            if path[-1] in _USER_FIELDS:
                users.append(claim)
            elif len(path) == 5 and path[3] in _PROBES:
                timings.append(claim)
            else:
                winners.offer(claim)
        writer.write(winners)
        if timings:
            self._write_timings(timings)
        # Whether a pod may run as root depends on both fields at both levels, so these go one by one.
        for claim in sorted(users, key=lambda claim: _USER_FIELDS.index(claim.path[-1])) if users else ():
            if not self._is_left_out(claim, _why_root_is_refused(claim, writer.template)):
                winners = WinningClaims(writer.template)
                winners.offer(claim)
                writer.write(winners)

    def _write_timings(self, claims: list[Claim]) -> None:
        """A probe's timing goes only where there is such a probe, perhaps from another default."""
        winners = WinningClaims(self._writer.template)
        for claim in claims:
            if get(self._writer.template, claim.path[:4]) is not None and self._is_open(claim.path):
                winners.offer(claim)
        self._writer.write(winners)

    def _is_open(self, path: Path) -> bool:
        """Whether the field is absent, and nothing else in the pod stands in for it."""
        template = self._writer.template
        current = get(template, path)
        if current is not None and not _counts_as_absent(template, path, current):
            return False
        if len(path) < 5 or not is_container_path(path[:3]):
            return path[-1] != "serviceAccountName" or dig(template, "spec", "serviceAccount") in (
                None,
                current,
            )
        if path[3] == "securityContext":
            return self._pod_context.get(path[4]) is None
        if path[3] == "resources" and len(path) == 6:
            return path[4:] not in self._from_limit_ranges and not self._is_implied(path)
        return True

    def _comes_from_env_from(self, claim: Claim, winners: WinningClaims) -> bool:
        """A variable in `env` would hide the value that the container gets from a ConfigMap or Secret."""
        template = self._writer.template
        has_sources = get(template, (*claim.path[:3], "envFrom"))
        return bool(has_sources) and self._writer.env_sources.defines(claim, template, winners)

    def _is_implied(self, path: Path) -> bool:
        """Whether the container's own limit gives this request."""
        limit, before = (*path[:4], "limits", path[5]), self._context.undone.template
        # A grafted container outlasts the undoing of the record if someone else has added to it.
        is_grafted = get(before, path[:3]) is None or path[:3] in self._context.undone.remnants
        return (
            path[4] == "requests"
            and get(self._writer.template, limit) is not None
            and (get(before, limit) is not None or is_grafted)
        )

    def _why_unfit(self, claim: Claim) -> str | None:
        path, removals = claim.path, self._writer.removals
        for depth in range(2, len(path) + 1) if removals else ():
            removal = removals.get(path[:depth])
            if removal and (removal.graft.cluster or not self._grafts[claim.graft].enforced):
                return f"{removal.graft} removes this"
        if path[-3:-1] == ("resources", "limits"):
            request = get(self._writer.template, (*path[:-2], "requests", path[-1]))
            if request is not None and (millis(request) or 0) > (millis(claim.value) or 0):
                return f"the request for {path[-1]} is above it"
        return None

    def _is_left_out(self, claim: Claim, reason: str | None) -> bool:
        if reason and isinstance(self._grafts[claim.graft], Graft):
            self._collector.findings.append(left_out(claim, reason))
        return reason is not None


def left_out(claim: Claim, reason: str) -> Finding:
    message = f"A default of {claim.graft} is left out: {reason}"
    return about(finding(Code.DEFAULT_LEFT_OUT, Severity.NOTE, claim.path, message), [claim.graft])


def _given_by_limit_ranges(rules: NamespaceRules | None) -> set[Path]:
    """The requests and limits that the namespace gives to a container. A new Pod has them already."""
    return {
        (side, resource)
        for spec in (rules.limit_ranges.values() if rules else ())
        for item in spec.get("limits") or ()
        if item.get("type") == "Container"
        for side, field in (("requests", "defaultRequest"), ("limits", "default"))
        for resource in item.get(field) or ()
    }


def _counts_as_absent(template: Obj, path: Path, current: Any) -> bool:
    """Whether the value is one that the API server fills in, so that a file would lack it."""
    if type(path[-1]) is Key:
        return path[1] == "tolerations" and is_default_toleration(current)
    if path[-1] in ("imagePullPolicy", "pullPolicy"):
        return holds(template, path, None)
    parent = TEMPLATE.at(path[:-1])
    return parent.form is Form.STRUCT and canonical_field(current, parent, path[-1]) is None


def _why_root_is_refused(claim: Claim, template: Obj) -> str | None:
    """The API server accepts `runAsNonRoot` with user 0. The kubelet then never starts the container."""
    field = claim.path[-1]
    if claim.value != (0 if field == "runAsUser" else True):
        return None
    for name, context in _contexts_reached(claim.path, template):
        effective = {**context, field: claim.value}
        if effective.get("runAsUser") == 0 and effective.get("runAsNonRoot"):
            return f"{name} {'must not run' if field == 'runAsUser' else 'runs'} as root"
    return None


def _contexts_reached(path: Path, template: Obj) -> Iterator[tuple[str, Obj]]:
    """Each container on which a field of a security context takes effect, with the settings it has."""
    pod_wide = get(template, _POD_CONTEXT) or {}
    reached = [get(template, path[:3]) or {}] if len(path) > 3 else [c for _, c in containers(template)]
    for container in reached:
        own = {
            key: value for key, value in (container.get("securityContext") or {}).items() if value is not None
        }
        if path[-1] not in own:
            yield container.get("name", ""), {**pod_wide, **own}
