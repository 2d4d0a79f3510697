"""Finds sidecars that podgraft added after another webhook had given every container its settings.

The API server calls webhooks in order of name, and by default once. The EKS pod identity webhook thus runs
before podgraft, and a grafted sidecar starts without the role's variables and token.
"""

import json
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from podgraft.diagnose.known_injectors import webhooks_behind
from podgraft.diagnose.why.inputs import WhyInputs, container_named
from podgraft.diagnose.why.rules.new_pod import gained_on_resubmission, is_in_another_container
from podgraft.diagnose.why.webhooks import CalledWebhook, called_webhooks
from podgraft.diagnose.wording import name_of, some
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig


def run_once_before_podgraft(inputs: WhyInputs) -> list[CalledWebhook]:
    """The webhooks that never see what podgraft adds to the pods."""
    called = [webhook for pod in inputs.current_pods[:1] for webhook in called_webhooks(inputs, pod)]
    earlier = list(takewhile(lambda webhook: not webhook.is_podgraft, called))
    return [webhook for webhook in earlier if not webhook.reinvoked] if earlier != called else []


def _grafted_sidecars(inputs: WhyInputs, pod: Obj) -> Iterator[tuple[Path, str]]:
    """The path of each container that a stored graft added to the pod, and the graft."""
    grafts = {
        dig(entry, "name"): f"{graft['kind']}/{name_of(graft)}"
        for graft in inputs.grafts
        for entry in dig(graft, "spec", "sidecars") or ()
    }
    for field, container in containers(pod):
        name = container["name"]
        if name in grafts and (
            inputs.workload["kind"] == "Pod" or not container_named(inputs.template, name)
        ):
            yield ("spec", field, Key(name)), grafts[name]


def has_grafted_sidecar(inputs: WhyInputs) -> bool:
    return any(any(_grafted_sidecars(inputs, pod)) for pod in inputs.current_pods[:1])


def _lacking(inputs: WhyInputs, pod: Obj, sidecar: Path) -> list[Path]:
    """What the sidecar would get if the webhooks saw it. With no dry run, the well-known variables."""
    if inputs.readmitted is not None:
        paths = [change.path for change in gained_on_resubmission(pod, inputs.readmitted)]
    else:
        added = (change.path for _, changes in inputs.admitted[:1] for change in changes)
        known = (path[4] for path in added if path[3:-1] == ("env",) and webhooks_behind(path[4:]))
        paths = [(*sidecar, "env", name) for name in dict.fromkeys(known)]
    return [
        path
        for path in paths
        if path[:3] == sidecar and get(pod, path) is None and is_in_another_container(pod, path)
        # If a pod made now has it, the graft is mended already and the pod is only old.
        if all(get(new, path) is None for new in inputs.new_pods) or inputs.workload["kind"] == "Pod"
    ]


def late_sidecars(inputs: WhyInputs) -> Iterator[Finding]:
    """A sidecar may well need none of it, so this is a note until the user asks about that container."""
    if not (inputs.grafts and (earlier := run_once_before_podgraft(inputs))):
        return
    pod = inputs.current_pods[0]
    for sidecar, graft in _grafted_sidecars(inputs, pod):
        paths = _lacking(inputs, pod, sidecar)
        is_asked = inputs.container == sidecar[2]
        if not paths or (inputs.variable and (*sidecar, "env", inputs.variable) not in paths):
            continue
        what = some((f"the mount {path[4]}" if path[3] == "volumeMounts" else path[4] for path in paths), 6)
        names = some(webhook.name for webhook in earlier)
        who = f"webhook {names}" if len(earlier) == 1 else f"one of the webhooks {names}"
        message = (
            f"Sidecar {sidecar[2]} lacks {what}, which admission gave to other containers: {who} "
            f"{'' if inputs.readmitted else 'probably '}ran before podgraft added the sidecar, "
            "and was not called again."
        )
        patch = json.dumps({"webhooks": [{"name": earlier[0].name, "reinvocationPolicy": "IfNeeded"}]})
        reinvoke = kubectl(
            None, "patch", "mutatingwebhookconfiguration", earlier[0].registration, "-p", patch
        )
        fix = (
            f"give the sidecar `inherit: {{env: true, volumeMounts: true}}` in {graft},\nor {reinvoke}\n"
            f"{'(or the same for the others), ' if earlier[1:] else ''}then restart the pods"
        )
        severity = Severity.WARNING if is_asked else Severity.NOTE
        found = inputs.finding(Code.MISSED_BY_WEBHOOK, severity, message, fix, sidecar)
        yield replace(found, grafts=(graft,))
