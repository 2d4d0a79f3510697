"""`restartOnConfigChange`: one template annotation that changes when the pod's configuration does."""

from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import GraftId
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, combined_digest, config_uses
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj
from podgraft.kube.paths import get

CONFIG_DIGEST = "podgraft.dev/config-digest"
DIGEST_PATH = ("metadata", "annotations", CONFIG_DIGEST)


def config_digest(
    context: PlanContext, template: Obj, asking: Sequence[GraftId], notes: FindingCollector
) -> tuple[str | None, tuple[ConfigRef, ...]]:
    """The annotation's value, and the sources that could not be seen. In doubt the old value stays."""
    old = next(filter(None, (get(state.template, DIGEST_PATH) for state in context.states)), None)
    if not asking:
        return old, ()
    sources = sorted({use.ref for use in config_uses(template)})
    if unseen := tuple(ref for ref in sources if ref not in context.facts.configs):
        names = ", ".join(f"{kind}/{name}" for kind, name in unseen)
        message = f"{asking[0]} cannot see {names}, so a change of configuration will not restart the pods"
        fix = "render them along with the workload, or grant the right to read them"
        notes.add(Code.NOT_CHECKED, Severity.WARNING, DIGEST_PATH, message, fix, grafts=asking)
        return old, unseen
    return combined_digest({ref: context.facts.configs[ref] for ref in sources}) if sources else None, ()
