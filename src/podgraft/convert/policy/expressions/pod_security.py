"""Tests that keep a graft out of a namespace whose Pod Security level it would break."""

from collections.abc import Iterator

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.expressions.containers import reached
from podgraft.convert.policy.samples import NON_ROOT, RESTRICTED, SECCOMP, sample
from podgraft.convert.policy.settings import PolicyGraft, Settings
from podgraft.engine.graft.model import NewContainer
from podgraft.engine.match_cel import literal
from podgraft.kube.admission.pod_security import violations
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.versions import Version

_JUDGED = (("spec", "volumes"), ("spec", "securityContext"), ("securityContext",))


def level_tests(exported: PolicyGraft, settings: Settings, version: Version) -> Iterator[str]:
    new = settings.container if isinstance(settings.container, NewContainer) else None
    if not (new or any(settings.under(*path) for path in _JUDGED)):
        return

    def editions(level: str, start: Obj, pod_wide: Obj) -> set[int]:
        pod = sample(settings, start)
        pod["spec"] = {"securityContext": pod_wide, **pod["spec"]}
        return {minor for minor in range(version[1] + 1) if any(violations(pod, level, (1, minor)))}

    # Each case is a level, the editions of it that are broken, and in which pods.
    cases = [
        (level, editions(level, {"securityContext": RESTRICTED}, {}), "")
        for level in ("baseline", "restricted")
    ]
    if new:
        is_added = f"!({literal(new.name)} in variables.ownNames)"
        always = editions("restricted", {}, SECCOMP | NON_ROOT)
        cases.append(("restricted", always, is_added))
        for given, lack in (
            (
                SECCOMP,
                "!object.spec.?securityContext.?runAsNonRoot.orValue(false)"
                + " && object.spec.?hostUsers.orValue(true)" * (version >= (1, 35)),
            ),
            (NON_ROOT, "!object.spec.?securityContext.?seccompProfile.hasValue()"),
        ):
            cases.append(("restricted", editions("restricted", {}, given) - always, f"{is_added} && {lack}"))
    for level, minors, test in cases:
        if minors:
            span = [f"variables.securityEdition >= {min(minors)}"] * (min(minors) > 0)
            span += [f"variables.securityEdition <= {max(minors)}"] * (max(minors) < version[1])
            is_enforced = f"variables.securityLevel == {literal(level)}"
            yield f"!({cel.all_of([is_enforced, *span, test, reached(exported, settings)])})"
