"""Plans one object with what a replica knows, for the webhook and the controller alike."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec import structs

from podgraft.delivery.graft_index import GraftIndex
from podgraft.engine.graft.model import Graft, GraftId
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import Plan, plan
from podgraft.engine.record.format import RecordError, recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.live.preflight import plan_with_configs
from podgraft.runtime.logs import Log
from podgraft.server.state.static import View

log = Log(__name__)


def recorded_by(view: View, workload: Obj | None) -> list[GraftId]:
    """The grafts of our own in the workload's record. The plan reports a damaged one."""
    try:
        return [graft for graft in recorded_grafts(workload or {}) if graft.source is view.source]
    except RecordError:
        return []


def plan_with(
    view: View,
    grafts: Sequence[Graft],
    target: Target,
    facts: Facts,
    index: GraftIndex,
    *,
    retract: Collection[GraftId] = (),
    usable: Callable[[Graft], bool] | None = None,
) -> Plan:
    """The plan that all the grafts of `index` would give, made with the few that can matter."""
    plan_given = partial(
        plan,
        list(filter(usable, grafts)),
        target,
        retract=retract,
        find_grafts=lambda subject: filter(usable, index.matching(subject)),
        on_failure=partial(_log_failure, target.object),
    )
    secrets: list[str] = []

    def look_up(refs: Collection[ConfigRef]) -> Mapping[ConfigRef, ConfigData | None]:
        configs = view.configs(facts.namespace or "", refs)
        secrets.extend(ref.name for ref in configs if ref.kind == "Secret" and not view.reads_secrets)
        return configs

    planned = plan_with_configs(plan_given, facts, look_up)
    restarting = (graft for graft in grafts if graft.restart_on_config_change and graft.id in planned.matched)
    if secrets and target.object["kind"] != "Pod" and any(restarting):
        return structs.replace(planned, findings=(*planned.findings, _unread(target.object, secrets)))
    return planned


def _log_failure(obj: Obj, graft: GraftId, error: Exception) -> None:
    log.exception("cannot plan a graft", graft=str(graft), object=display_name(obj))


def _unread(workload: Obj, secrets: Sequence[str]) -> Finding:
    message = f"podgraft may not read Secrets, so a change of {', '.join(secrets)} will not restart the pods"
    return Finding(
        Code.NOT_CHECKED,
        Severity.WARNING,
        display_name(workload),
        "",
        message,
        "set readSecrets in the chart",
    )
