"""One random sequence of grafts, deploys, hand edits and rollbacks on a workload, beside an ungrafted twin.

Both live in a real API server, which does the merging, the defaults and `managedFields`. To keep steps cheap,
two neighbours are played here: the client's half of a three-way apply, and the controller's list of
revisions. `test_undo.py` has the real kubectl, Helm and controllers.
"""

import json
from dataclasses import dataclass, field
from random import Random

from podgraft import Facts, Target, plan
from podgraft.engine.inputs import Revision
from podgraft.live.managed_fields import release_patch
from tests.engine.builders import graft
from tests.live.helpers import RECORD
from tests.live.sequence_inputs import changed_by_owner, first_template, hand_edit, random_spec

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
GRAFTS = ("g", "h")
# The lists in these manifests that a strategic merge patch merges by name.
MERGED = ("containers", "initContainers", "env", "volumes")


def three_way(old, new):
    """A strategic merge patch that sets all of `new`, and deletes what only `old` has."""
    patch = dict.fromkeys(old)
    for key, value in new.items():
        patch[key] = three_way(old.get(key, {}), value) if isinstance(value, dict) else value
        if key in MERGED:
            gone = {entry["name"]: entry for entry in old.get(key, ())}
            patch[key] = [three_way(gone.pop(entry["name"], {}), entry) for entry in value]
            patch[key] += [{"name": name, "$patch": "delete"} for name in gone]
    return patch


def leaves(value, path="", key=""):
    """A template as paths and values. Lists with keys are compared without their order."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, f"{path}.{name}" if path else name, name)
    elif key in (*MERGED, "options", "tolerations"):
        for entry in value:
            yield from leaves(entry, f"{path}[{entry.get('name') or entry['key'] + ':'}]")
    elif value is not None:
        yield path, json.dumps(value)


@dataclass
class Past:
    """A template that the grafted workload had, with its record and with the twin's template at the time."""

    template: dict
    record: str | None
    twin: dict


@dataclass
class Outcome:
    # Paths at which the workload differs from its twin, by whether podgraft has said so.
    announced: list[str] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)
    rolled_back: bool = False
    writes: int = 0
    steps: list[str] = field(default_factory=list)


class Sequence:
    def __init__(self, api, seed):
        self.api, self.random = api, Random(seed)
        self.kind = self.random.choice(("Deployment", "StatefulSet", "DaemonSet"))
        self.owner = self.random.choice(("client-side", "server-side", "helm3", "helm4"))
        self.names = (f"grafted-{seed}", f"twin-{seed}")
        self.live, self.manifests = {}, {}
        self.template = first_template(self.random)
        self.specs = {}
        self.history: list[Past] = []
        self.findings = []
        self.outcome = Outcome(steps=[f"seed {seed}: {self.kind}, {self.owner}"])

    def run(self):
        self.deploy(changes=0)
        self.note_revision()
        steps = [self.apply] * 3 + [self.deploy] * 3 + [self.edit_by_hand, self.roll_back, self.remove]
        for step in (self.apply, *self.random.choices(steps, k=self.random.randint(2, 8))):
            step()
            self.note_revision()
        self.remove(GRAFTS)
        self.compare()
        for name in self.names:
            self.api.delete(self.kind, name)
        return self.outcome

    # The steps

    def apply(self):
        name = self.random.choice(GRAFTS)
        if name not in self.specs or self.random.random() < 0.7:
            self.specs[name] = random_spec(self.random)
        self.outcome.steps.append(f"apply {name} {self.specs[name]}")
        self.podgraft([graft(self.specs[name], name)], ())

    def remove(self, names=None):
        names = names or [self.random.choice(GRAFTS)]
        self.outcome.steps.append(f"remove {names}")
        self.podgraft([], names)

    def deploy(self, changes=None):
        self.template = changed_by_owner(
            self.random, self.template, self.random.randint(0, 3) if changes is None else changes
        )
        self.outcome.steps.append(f"deploy {self.template}")
        for name in self.names:
            manifest = self.manifest(name)
            if self.owner in ("server-side", "helm4"):
                self.patch(name, manifest, "apply-patch+yaml", self.owner, force="true")
            elif name in self.live:
                self.patch(
                    name, three_way(self.manifests[name], manifest), "strategic-merge-patch+json", self.owner
                )
            else:
                self.live[name] = self.api.request(
                    "POST", self.api.path(self.kind), manifest, params={"fieldManager": self.owner}
                )
            self.manifests[name] = manifest

    def edit_by_hand(self):
        edit = hand_edit(self.random, self.template_of(0), len(self.outcome.steps))
        self.outcome.steps.append(f"edit by hand {edit(self.template_of(0))}")
        for index, name in enumerate(self.names):
            patch = {"spec": {"template": edit(self.template_of(index))}}
            self.patch(name, patch, "strategic-merge-patch+json", "kubectl-edit")

    def roll_back(self):
        """As `kubectl rollout undo`. The twin goes back to what it was at that time."""
        if len(self.history) < 2:
            return
        past = self.history[-2] if self.random.random() < 0.8 else self.random.choice(self.history[:-1])
        self.outcome.steps.append(f"roll back to revision {self.history.index(past) - len(self.history) + 1}")
        self.outcome.rolled_back = True
        for name, template in zip(self.names, (past.template, past.twin), strict=True):
            patch = [{"op": "replace", "path": "/spec/template", "value": template}]
            if self.kind == "Deployment" and name == self.names[0]:
                annotations = self.live[name]["metadata"].get("annotations", {}) | {RECORD: past.record}
                patch.append(
                    {
                        "op": "add",
                        "path": "/metadata/annotations",
                        "value": {k: v for k, v in annotations.items() if v},
                    }
                )
            self.patch(name, patch, "json-patch+json", "kubectl")

    # Their parts

    def podgraft(self, grafts, retract):
        name = self.names[0]
        before = self.live[name]
        planned = plan(grafts, Target(before, live=True), self.facts(), retract=retract)
        assert not planned.refused, (planned.findings, self.outcome.steps)
        self.findings += planned.findings
        if planned.patch:
            self.outcome.writes += 1
            self.patch(name, planned.patch, "json-patch+json", "podgraft")
            if release := release_patch(self.live[name], before):
                self.patch(name, release, "json-patch+json", "podgraft")
            self.note_revision()
            again = plan(grafts, Target(self.live[name], live=True), self.facts(), retract=retract)
            assert again.patch == [], (again.patch, self.outcome.steps)

    def facts(self):
        revisions = [Revision(past.template, past.record) for past in reversed(self.history)]
        return Facts(
            helm_manifest=self.manifests[self.names[0]] if self.owner.startswith("helm") else None,
            revisions=() if self.kind == "Deployment" else tuple(revisions),
        )

    def note_revision(self):
        """A ControllerRevision keeps the annotations it was made with. A ReplicaSet gets later ones too."""
        record = self.live[self.names[0]]["metadata"].get("annotations", {}).get(RECORD)
        past = Past(self.template_of(0), record, self.template_of(1))
        for known in [known for known in self.history if known.template == past.template]:
            self.history.remove(known)
            past.record = (record or known.record) if self.kind == "Deployment" else known.record
        self.history.append(past)

    def manifest(self, name):
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": self.template}
        manifest = {"apiVersion": "apps/v1", "kind": self.kind, "metadata": {"name": name}, "spec": spec}
        if self.owner == "client-side":
            manifest["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(manifest)}
        elif self.owner != "server-side":
            manifest["metadata"]["annotations"] = {"meta.helm.sh/release-name": name}
        return manifest

    def patch(self, name, body, form, manager, **params):
        path, params = self.api.path(self.kind, name), {"fieldManager": manager, **params}
        self.live[name] = self.api.request("PATCH", path, body, f"application/{form}", params)

    def template_of(self, index):
        return self.live[self.names[index]]["spec"]["template"]

    def compare(self):
        """A difference is announced by a warning at its path. After a rollback, a note there counts too."""
        assert RECORD not in self.live[self.names[0]]["metadata"].get("annotations", {})
        told = [
            found.path.removeprefix("spec.template.")
            for found in self.findings
            if found.code == "changed-since"
            and found.path
            and (found.severity == "warning" or self.outcome.rolled_back)
        ]
        for path in sorted(
            {path for path, _ in set(leaves(self.template_of(0))) ^ set(leaves(self.template_of(1)))}
        ):
            is_told = any(path.startswith(known) for known in told)
            (self.outcome.announced if is_told else self.outcome.silent).append(path)
