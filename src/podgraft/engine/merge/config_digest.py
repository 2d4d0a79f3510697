"""`restartOnConfigChange`: a template annotation with a digest of the ConfigMap and Secret keys a pod reads.

When one of them changes so does the template, and the workload's controller replaces the pods.
"""

from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.record.format import DIGEST_PATH as DIGEST_PATH
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, combined_digest, keys_read
from podgraft.kube.fields.paths import get
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj


def config_digest(
    context: PlanContext, template: Obj, asking: Sequence[GraftId], collector: FindingCollector
) -> tuple[str | None, tuple[ConfigRef, ...]]:
    """The annotation's value, and the sources that could not be seen. In doubt the old value stays."""
    old = next(filter(None, (get(state.template, DIGEST_PATH) for state in context.states)), None)
    if not asking:
        return old, ()
    keys = keys_read(template)
    sources = sorted(keys)
    if unseen := tuple(ref for ref in sources if ref not in context.facts.configs):
        names = ", ".join(f"{kind}/{name}" for kind, name in unseen)
        message = f"{asking[0]} cannot see {names}, so a change of configuration will not restart the pods"
        fix = "render them along with the workload, or grant the right to read them"
        collector.add(Code.NOT_CHECKED, Severity.WARNING, DIGEST_PATH, message, fix, grafts=asking)
        return old, unseen
    if not sources:
        return None, ()
    configs = {ref: context.facts.configs[ref] for ref in sources}
    # An earlier release wrote a digest of the whole sources. It stands until they change.
    return old if old == combined_digest(configs) else combined_digest(configs, keys), ()
