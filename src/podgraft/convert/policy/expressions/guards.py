"""Tests that a pod must pass to get a graft: where `plan` would refuse the graft, the policy leaves it out.

Without them the API server would refuse the pod. They read the pod as it came.
"""

from collections.abc import Iterator

from podgraft.convert.policy.expressions import cel, env
from podgraft.convert.policy.expressions.containers import IS_NATIVE, is_target, reached
from podgraft.convert.policy.expressions.merge import IDENTITIES, amount, as_stored
from podgraft.convert.policy.expressions.pod_security import level_tests
from podgraft.convert.policy.expressions.texts import Texts
from podgraft.convert.policy.marks import is_computed
from podgraft.convert.policy.settings import GRACE, PolicyGraft, Settings, built, foreign_volumes
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.graft.model import NewContainer, OnConflict
from podgraft.engine.match_cel import controllers, literal
from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax.versions import Version
from podgraft.kube.validation.metadata import MAX_ANNOTATION_BYTES

_IS_NOT_WINDOWS = 'object.spec.?os.?name.orValue("") != "windows"'
_PROJECTION = STRUCTS["VolumeProjection"]


def guards(exported: PolicyGraft, stronger: list[PolicyGraft], version: Version) -> Iterator[str]:
    for settings in exported.settings:
        yield from level_tests(exported, settings, version)
        if settings.container is None:
            yield from _pod_guards(exported, settings)
        elif not settings.are_defaults:
            yield from _container_guards(exported, settings)
    if labels := [path[2] for _, (path, _, _) in exported.leaves() if path[:2] == ("metadata", "labels")]:
        yield _selectors_take(labels)
    if _annotations(exported):
        yield _annotations_fit(exported, stronger)


def hooks_fit(grace: int) -> str:
    sleeps = (
        f"c.?lifecycle.?{hook}.?sleep.?seconds.orValue(0) <= {grace if grace >= 0 else 1}"
        for hook in ("postStart", "preStop")
    )
    return f"variables.own.all(c, {cel.all_of(sleeps)})"


def _pod_guards(exported: PolicyGraft, settings: Settings) -> Iterator[str]:
    texts = Texts(exported.name)
    overrides = not exported.keeps(settings)
    for leaf in settings.leaves:
        path, value, _ = leaf
        yield from texts.label_tests(leaf) if overrides else ()
        if path[1] == "labels" and overrides:
            # Its controller may select the pod by this label.
            stays = _stays(cel.lookup("object.metadata.?labels", path[2]), texts.of(value))
            yield cel.any_of([f"size({controllers()}) == 0", stays])
        elif path == GRACE and not settings.are_defaults:
            yield hooks_fit(value) if overrides else f"(object.spec.{GRACE[1]} != 30 || {hooks_fit(value)})"
        elif path[1] == "volumes" and len(path) == 4:
            name = literal(path[2])
            if path[3] != "persistentVolumeClaim":
                yield f"!variables.own.exists(c, c.?volumeDevices.orValue([]).exists(d, d.name == {name}))"
            if path[3] != "emptyDir":
                reads = f'e.?valueFrom.?fileKeyRef.?volumeName.orValue("") == {name}'
                yield f"!variables.own.exists(c, c.?env.orValue([]).exists(e, {reads}))"
            if path[3] == "projected":
                # Two sources may want one file.
                sources = (
                    as_stored(source, _PROJECTION) for _, source, _ in settings.under(*path, "sources")
                )
                own = cel.unless_null("dyn(v).?projected.?sources")
                others = f"{own}.orValue([]).exists(s, !(dyn(s) in {texts.of(list(sources))}))"
                yield f"!object.spec.?volumes.orValue([]).exists(v, v.name == {name} && {others})"
        elif path[1] == "volumes" and path[3:] == ("persistentVolumeClaim", "claimName"):
            # An ephemeral volume's claim, which is named after the pod and the volume, is for it alone.
            is_its = f'object.metadata.?name.orValue("") + "-" + v.name == {literal(value)}'
            others = f"has(v.ephemeral) && v.name != {literal(path[2])}"
            yield f"!object.spec.?volumes.orValue([]).exists(v, {others} && {is_its})"
        elif path[1] == "nodeSelector" and overrides:
            # The API server refuses a pod that contradicts the selector of its RuntimeClass.
            stays = _stays(cel.lookup("object.spec.?nodeSelector", path[2]), texts.of(value))
            yield cel.any_of(["!has(object.spec.runtimeClassName)", stays])
        elif path[1] == "securityContext":
            yield from [_IS_NOT_WINDOWS] * (path[2] != "runAsNonRoot")
            if path[2] == "seccompProfile":
                yield '!object.metadata.?annotations[?"seccomp.security.alpha.kubernetes.io/pod"].hasValue()'
        elif path[1] == "topologySpreadConstraints" and path[3:4] == ("labelSelector",):
            # A key cannot be in both.
            is_keyed = (
                f"{IDENTITIES['TopologySpreadConstraint']} == {literal(path[2])} && has(e.matchLabelKeys)"
            )
            yield f"!object.spec.?topologySpreadConstraints.orValue([]).exists(e, {is_keyed})"


def _stays(old: str, new: str) -> str:
    """Whether the optional `old` is absent, or has the new value already."""
    return f"{old}.orValue({new}) == {new}"


def _selectors_take(labels: list[str]) -> str:
    """The API server adds the labels in `matchLabelKeys` to the selector, and refuses a key that is there."""
    uses = (
        "t.matchLabelKeys.filter(other, other == key).size() > 1",
        "t.?labelSelector.?matchLabels[?key].hasValue()",
        "t.?labelSelector.?matchExpressions.orValue([]).exists(e, e.key == key)",
    )
    is_twice = f"key in {literal(labels)} && {cel.any_of(uses)}"
    return f"!variables.keyedTerms.exists(t, t.matchLabelKeys.exists(key, {is_twice}))"


def _annotations(exported: PolicyGraft) -> list[Leaf]:
    return [leaf for _, leaf in exported.leaves() if leaf[0][:2] == ("metadata", "annotations")]


def _annotations_fit(exported: PolicyGraft, stronger: list[PolicyGraft]) -> str:
    def size(each: PolicyGraft) -> str:
        text = "".join(path[2] + value for path, value, _ in _annotations(each))
        return f"size(bytes({Texts(each.name).of(text)}))" if is_computed(text) else str(len(text.encode()))

    keys = literal([path[2] for path, _, _ in _annotations(exported)])
    overridden = (
        f"!(k in {keys}), "
        if exported.graft.on_conflict is OnConflict.OVERRIDE
        and not any(s.are_defaults and s.under("metadata", "annotations") for s in exported.settings)
        else ""
    )
    entry = "size(bytes(string(k))) + size(bytes(string(v)))"
    own = f"dyn(object.metadata.?annotations.orValue({{}})).transformList(k, v, {overridden}{entry}).sum()"
    others = [f"(variables.{each.name} ? {size(each)} : 0)" for each in stronger if _annotations(each)]
    return f"{' + '.join([own, *others, size(exported)])} <= {MAX_ANNOTATION_BYTES}"


def _container_guards(exported: PolicyGraft, settings: Settings) -> Iterator[str]:
    target, new = is_target(exported, settings), settings.container
    if clashes := list(_clashes(exported, settings)):
        yield f"!variables.own.exists(c, {target} && {cel.any_of(clashes)})"
    needs = [
        f"object.spec.?volumes.orValue([]).exists(v, v.name == {literal(name)})"
        for name in sorted(foreign_volumes(exported, settings))
    ]
    needs += ["!variables.podResources"] * bool(settings.under("resources"))
    if isinstance(new, NewContainer):
        image = Texts(exported.name).of(settings.under("image")[0][1])
        is_other = f"!({IS_NATIVE}) && c.image != {image}" if new.sidecar else IS_NATIVE
        is_other = f"(c.name in variables.regularNames || {is_other})"
        needs.append(f"!variables.own.exists(c, c.name == {literal(new.name)} && {is_other})")
        needs.append("!variables.hostProcessesOnly")
    if needs:
        test = reached(exported, settings)
        yield f"(!({test}) || {cel.all_of(needs)})" if test else cel.all_of(needs)


def _clashes(exported: PolicyGraft, settings: Settings) -> Iterator[str]:
    """What a container `c` of the pod may have that does not go with these settings."""
    texts, wanted = Texts(exported.name), built(settings.leaves, settings.shape, {})
    # Where `plan` knows that a source has the variable, it appends to `$(NAME)`. If none has it, that text
    # would reach the app. And a graft may do harm without its append, as a proxy without NO_PROXY.
    for name, op in exported.yielding_to_env_from(settings).items():
        if op is Op.APPEND:
            is_own = f"c.?env.orValue([]).exists(e, e.name == {literal(name)})"
            yield f"{env.may_come_from_env_from(literal(name))} && !{is_own}"
    for mount in wanted.get("volumeMounts", ()):
        name, path = literal(mount["name"]), literal(mount["mountPath"])
        yield f"c.?volumeDevices.orValue([]).exists(d, d.name == {name} || d.devicePath == {path})"
        tests = [f"m.name == {name} && has(m.subPathExpr)"] * bool(mount.get("subPath"))
        tests += ['m.?recursiveReadOnly.orValue("Disabled") != "Disabled"'] * (mount.get("readOnly") is False)
        if tests:
            yield f"c.?volumeMounts.orValue([]).exists(m, m.mountPath == {path} && {cel.any_of(tests)})"
    ports = wanted.get("ports", ())
    if names := [port["name"] for port in ports if "name" in port]:
        renamed = literal(
            [f"{p['containerPort']}/{p.get('protocol') or 'TCP'}" for p in ports if "name" in p]
        )
        stays = f'!(string(p.containerPort) + "/" + p.protocol in {renamed})'
        yield f'c.?ports.orValue([]).exists(p, p.?name.orValue("") in {literal(names)} && {stays})'
    yield from _security_clashes(wanted.get("securityContext", {}))
    requests, limits = (dig(wanted, "resources", side) or {} for side in ("requests", "limits"))
    for name in sorted(requests.keys() ^ limits.keys()):
        request, limit = amount("requests", name), amount("limits", name)
        if name in requests:
            yield f"{limit}.hasValue() && {cel.exceeds(texts.of(str(requests[name])), f'{limit}.value()')}"
        else:
            # A request that the API server filled in, from the limit or a LimitRange, is lowered instead.
            is_copy = f"{limit}.hasValue() && !{cel.exceeds(f'{limit}.value()', f'{request}.value()')}"
            note = 'object.metadata.?annotations[?"kubernetes.io/limit-ranger"].orValue("")'
            is_given = (
                f'{note}.matches(" {name}(, [^ ]+)* request for (init )?container " + c.name + "(;|$)")'
            )
            above = cel.exceeds(f'{request}.orValue("0")', texts.of(str(limits[name])))
            yield f"{above} && !({is_copy}) && !{is_given}"


def _security_clashes(wanted: Obj) -> Iterator[str]:
    own, escalates = "c.?securityContext", wanted.get("allowPrivilegeEscalation")
    if wanted.keys() - {"runAsNonRoot"}:
        yield f"!({_IS_NOT_WINDOWS})"
    if escalates is False:
        yield f'"CAP_SYS_ADMIN" in {own}.?capabilities.?add.orValue([])'
        if "privileged" not in wanted:
            yield f"{own}.?privileged.orValue(false)"
    elif escalates is None and (
        wanted.get("privileged") or "CAP_SYS_ADMIN" in (dig(wanted, "capabilities", "add") or ())
    ):
        yield f"!{own}.?allowPrivilegeEscalation.orValue(true)"
    if wanted.get("privileged") is False:
        yield 'c.?volumeMounts.orValue([]).exists(m, m.?mountPropagation.orValue("") == "Bidirectional")'
    if "seccompProfile" in wanted:
        key = '"container.seccomp.security.alpha.kubernetes.io/" + c.name'
        yield f"object.metadata.?annotations[?{key}].hasValue()"
