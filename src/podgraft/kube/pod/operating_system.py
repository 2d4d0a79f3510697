"""Which operating system a pod asks for, in any of the ways that it can."""

from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax.selectors import satisfies

OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
REQUIRED_TERMS = ("nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def operating_system(spec: Obj) -> str:
    if spec.get("os"):
        return str(spec["os"].get("name"))
    if selector := spec.get("nodeSelector"):
        for key in OS_LABELS:
            if key in selector:
                return str(selector[key])
    terms = "affinity" in spec and dig(spec["affinity"], *REQUIRED_TERMS)
    return "windows" if terms and all(map(_rules_out_linux, terms)) else "linux"


def same_operating_system(old: Obj, new: Obj) -> bool:
    """Whether two pod specs ask for the same one."""
    for field in ("os", "nodeSelector", "affinity"):
        if (field in old or field in new) and old.get(field) is not new.get(field):
            return operating_system(old) == operating_system(new)
    return True


def _rules_out_linux(term: Obj) -> bool:
    expressions = term.get("matchExpressions") or ()
    return any(e.get("key") in OS_LABELS and not satisfies(e, {e["key"]: "linux"}) for e in expressions)
