"""The variables and mutations of the policy: which grafts apply, then each field's value after each step."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from podgraft.convert.policy.expressions import cel, conditions, containers, env, images
from podgraft.convert.policy.expressions.guards import guards, hooks_fit
from podgraft.convert.policy.expressions.merge import Merger, by_first_step
from podgraft.convert.policy.expressions.when import when_test
from podgraft.convert.policy.settings import GRACE, PolicyGraft, Settings
from podgraft.engine.match import SKIP
from podgraft.engine.match_cel import literal, operating_system, workload_of_pod
from podgraft.kube.admission.pod_security import ENFORCE_LABEL, ENFORCE_VERSION_LABEL
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import DEFAULT_CONTAINER
from podgraft.kube.syntax.versions import Version

# CEL cannot catch an error, so each `when` has a mutation of its own, whose failure costs only that graft.
# It notes its verdict in the pod's status, which the API server discards when it creates the pod.
_VERDICTS = 'dyn(object).?status.?message.orValue("")'
_CLEAR_VERDICTS = f'({_VERDICTS} == "" ? [] : [JSONPatch{{op: "remove", path: "/status/message"}}])'
# The API server wants a list of patches, and takes a bare `[]` for a list of anything.
_NO_PATCH = "[JSONPatch{}].filter(patch, false)"
_HOST_PROCESS = "?securityContext.?windowsOptions.?hostProcess.orValue(false)"
_USED = re.compile(r"\bvariables\.(\w+)")


def _about_the_pod(version: Version) -> dict[str, str]:
    def label(key: str) -> str:
        return f'dyn(namespaceObject).metadata.?labels[?{literal(key)}].orValue("")'

    def annotation(key: str) -> str:
        return f'string(object.metadata.?annotations[?{literal(key)}].orValue(""))'

    pinned = (
        f'text.matches("^v1[.][0-9]{{1,3}}$") ? [int(text.substring(3)), {version[1]}].min() : {version[1]}'
    )
    return {
        "workload": workload_of_pod(),
        "os": operating_system("object"),
        "skipped": annotation(SKIP) + r'.findAll("[^,\\s]+")',
        "own": "dyn(object.spec.?initContainers.orValue([]) + object.spec.containers)",
        "ownNames": "variables.own.map(c, string(c.name))",
        "regularNames": "object.spec.containers.map(c, string(c.name))",
        "app": cel.let(
            "name",
            annotation(DEFAULT_CONTAINER),
            "name in variables.regularNames ? name : variables.regularNames[0]",
        ),
        "podResources": "size(object.spec.?resources.orValue({})) > 0",
        # A new container would not be one, unless the pod says so for all.
        "hostProcessesOnly": f"!object.spec.{_HOST_PROCESS} && variables.own.exists(c, c.{_HOST_PROCESS})",
        "keyedTerms": f"({' + '.join(_selecting_terms())}).filter(t, has(t.matchLabelKeys))",
        "securityLevel": label(ENFORCE_LABEL),
        "securityEdition": cel.let("text", label(ENFORCE_VERSION_LABEL), pinned),
    }


def _selecting_terms() -> Iterator[str]:
    yield "dyn(object.spec.?topologySpreadConstraints.orValue([]))"
    for kind in ("podAffinity", "podAntiAffinity"):
        terms = f"object.spec.?affinity.?{kind}.?{{}}DuringSchedulingIgnoredDuringExecution.orValue([])"
        yield cel.dyn(terms.format("required"))
        yield cel.dyn(f"{terms.format('preferred')}.map(t, t.podAffinityTerm)")


class PolicySteps:
    """Compiles grafts, strongest first. Raises CannotExportError."""

    def __init__(self, grafts: Sequence[PolicyGraft], version: Version) -> None:
        self._variables = _about_the_pod(version)
        self._verdicts: list[str] = []
        # For each field that is changed, an optional of its newest value.
        self._fields: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        for index, exported in enumerate(grafts):
            self._decide(exported, list(grafts[:index]), version)
        self._variables["initContainers"] = containers.with_new_containers(grafts)
        self._variables["allContainers"] = "dyn(variables.initContainers + object.spec.containers)"
        self._containers = "variables.allContainers"
        for defaults in (False, True):
            for exported in grafts:
                for settings in exported.settings:
                    if settings.are_defaults == defaults:
                        self._merge(exported, settings)
                if exported.images and defaults:
                    self._rewrite_images(exported)
        if any(path[0] == "env" for exported in grafts for _, (path, _, _) in exported.leaves()):
            for name, expression in env.in_reference_order(self._containers).items():
                self._containers = self._step(name, expression)

    def mutations(self) -> list[str]:
        patches = [_CLEAR_VERDICTS] * bool(self._verdicts) + list(self._patches())
        return [
            *[_CLEAR_VERDICTS] * bool(self._verdicts),
            *self._verdicts,
            cel.laid_out(" + ".join(patches) or _NO_PATCH),
        ]

    def variables(self) -> dict[str, str]:
        """Those that the mutations need, each after the ones that it reads."""
        needed = set(_USED.findall(" ".join(self.mutations())))
        for name, expression in reversed(self._variables.items()):
            if name in needed:
                needed.update(_USED.findall(expression))
        return {
            name: cel.laid_out(expression) for name, expression in self._variables.items() if name in needed
        }

    def _step(self, stem: str, expression: str) -> str:
        self._counts[stem] += 1
        name = stem + (str(self._counts[stem]) if self._counts[stem] > 1 else "")
        self._variables[name] = expression
        return f"variables.{name}"

    def _decide(self, exported: PolicyGraft, stronger: list[PolicyGraft], version: Version) -> None:
        name, dynamic = exported.name, exported.graft.dynamic
        tests = list(conditions.match_tests(exported.graft))
        if dynamic:
            self._variables[f"{name}_params"] = conditions.params(exported)
            tests += [f"size(variables.{name}_params) == {len(dynamic.params)}"] * bool(dynamic.params)
        self._variables[f"{name}_matches"] = cel.all_of(tests)
        matches = f"variables.{name}_matches"
        if dynamic and dynamic.when:
            verdict = literal(f"[{name}]")
            note = f'[JSONPatch{{op: "add", path: "/status/message", value: {_VERDICTS} + {verdict}}}]'
            self._verdicts.append(f"{matches} && {when_test(exported, dynamic.when)}\n? {note}\n: []")
            matches = f"{_VERDICTS}.contains({verdict})"
        self._variables[name] = cel.all_of([matches, *guards(exported, stronger, version)])

    def _merge(self, exported: PolicyGraft, settings: Settings) -> None:
        merger, applies = Merger(exported, settings), f"variables.{exported.name}"
        if settings.container:
            merged = merger.mapping("c", settings.leaves, settings.shape)
            self._change_containers(exported, containers.is_target(exported, settings), merged)
            return
        for part, leaves in by_first_step(settings.leaves).items():
            for field, inner in by_first_step(leaves).items():
                value = merger.field(self._newest(part, field), field, inner, TEMPLATE.child(part))
                fits = hooks_fit(inner[0][1]) if settings.are_defaults and (part, field) == GRACE else ""
                self._change_field(exported, (part, field), cel.all_of([applies, fits]), value)

    def _newest(self, part: str, field: str) -> str:
        return self._fields.get((part, field), f"dyn(object.{part}).?{field}")

    def _change_field(self, exported: PolicyGraft, field: tuple[str, str], test: str, value: str) -> None:
        # A variable cannot be an optional, so null stands for an absent field.
        old = f"{self._newest(*field)}.orValue(dyn(null))"
        step = self._step(f"{exported.name}_{field[1]}", f"{test} ? dyn({value}) : {old}")
        self._fields[field] = f"({step} == null ? optional.none() : optional.of(dyn({step})))"

    def _change_containers(self, exported: PolicyGraft, is_target: str, value: str) -> None:
        changed = f"{self._containers}.map(c, {is_target} ? dyn({value}) : c)"
        self._containers = self._step(
            f"{exported.name}_containers", f"variables.{exported.name} ? dyn({changed}) : {self._containers}"
        )

    def _rewrite_images(self, exported: PolicyGraft) -> None:
        image = images.rewritten("c.image", exported.images)
        self._change_containers(exported, "has(c.image)", cel.updated("c", {"image": image}))
        source = cel.updated("v.image", {"reference": images.rewritten("v.image.reference", exported.images)})
        volumes = f"{self._newest('spec', 'volumes')}.orValue([])"
        volume = cel.updated("v", {"image": source})
        changed = f"{volumes}.map(v, v.?image.?reference.hasValue() ? dyn({volume}) : v)"
        self._change_field(
            exported,
            ("spec", "volumes"),
            f"variables.{exported.name} && {volumes}.exists(v, has(v.image))",
            changed,
        )

    def _patches(self) -> Iterator[str]:
        for part, field in self._fields:
            step = f"variables.{_USED.findall(self._fields[part, field])[0]}"
            patches = f"[{_add(f'/{part}/{field}', step)}]"
            if field == "priorityClassName":
                # The API server works these out again, and refuses a pod that has those of another class.
                patches += "".join(
                    f' + (has(object.spec.{f}) ? [JSONPatch{{op: "remove", path: "/spec/{f}"}}] : [])'
                    for f in ("priority", "preemptionPolicy")
                )
            yield f"({step} == dyn(object.{part}).?{field}.orValue(dyn(null)) ? [] : {patches})"
        if self._containers != "variables.allContainers":
            count = "size(variables.initContainers)"
            lists = (
                _add(
                    f"/spec/{field}",
                    f"{self._containers}.transformList(i, c, i {sign} {count}, c)",
                )
                for field, sign in (("initContainers", "<"), ("containers", ">="))
            )
            yield f"({self._containers} == variables.own ? [] : [{', '.join(lists)}])"


def _add(pointer: str, value: str) -> str:
    return f'JSONPatch{{op: "add", path: {literal(pointer)}, value: {value}}}'
