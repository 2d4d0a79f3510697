"""Builds the command that replaces a workload's pods with new ones from the same template."""

from podgraft.diagnose.rollout.blockers import partition_of, replaces_on_delete
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.wording import name_of, reference
from podgraft.kube.commands import kubectl
from podgraft.kube.objects import Obj, controller_of, dig, template_path


def restart_command(inputs: WhyInputs, pods: list[Obj]) -> str:
    """`pods` are those that need it."""
    workload = inputs.workload
    # `rollout restart` only edits the template, which these do not pass on.
    held = partition_of(workload) or replaces_on_delete(workload) or dig(workload, "spec", "paused")
    if workload["kind"] in ("Deployment", "StatefulSet", "DaemonSet") and not held:
        return kubectl(workload, "rollout", "restart", reference(workload))
    if workload["kind"] in ("Job", "CronJob") or not pods:
        return "wait for the next run, or run the Job again" if pods else "start new pods"
    delete, owner = kubectl(workload, "delete", "pod", name_of(pods[0])), controller_of(pods[0])
    if owner is None:
        return f"{delete}\nthen create it again"
    if template_path(owner) is None:
        return f"restart it through the operator of {owner['kind']}/{owner['name']},\nor {delete}"
    return delete + "\nthen each other pod that is as old, one at a time" * (len(inputs.pods) > 1)
