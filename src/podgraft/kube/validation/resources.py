"""Rules for requests, limits and resource claims, of a container and of the pod as a whole."""

from collections.abc import Callable

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj, containers, dig, is_native_sidecar
from podgraft.kube.syntax import names
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.validation.rules import (
    Changed,
    Reasons,
    StructRules,
    at_least_one,
    at_most_one,
    entries,
)

_STANDARD = ("cpu", "memory", "ephemeral-storage")
_HUGE_PAGES = "hugepages-"
_CLAIM_NAMES = ("resourceClaimName", "resourceClaimTemplateName")


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _is_exact(name: str) -> bool:
    """Whether the resource cannot be overcommitted."""
    return name.startswith(_HUGE_PAGES) or _is_extended(name)


def bad_amount(quantity: object) -> str | None:
    return f"{quantity} must not be negative" if (millis(quantity) or 0) < 0 else None


def _bad_name(name: str) -> str | None:
    if name in _STANDARD:
        return None
    if "/" not in name and not name.startswith(_HUGE_PAGES):
        return f"{name} is none of {', '.join(_STANDARD)}, and has no domain"
    if _is_extended(name) and name.startswith("requests."):
        return f"{name} must not start with 'requests.'"
    return names.bad_key(name)


def _amounts(amounts: Obj | None, position: Position) -> Reasons:
    for name, quantity in (amounts or {}).items():
        if name in _STANDARD:
            continue
        amount = millis(quantity) or 0
        if _is_extended(name) and amount % 1000:
            yield (*position, name), f"{name} comes in whole numbers"
        elif name.startswith(_HUGE_PAGES):
            size = millis(name.removeprefix(_HUGE_PAGES)) or 0
            if size <= 0 or size % 1000 or -(-amount // 1000) % (size // 1000):
                yield (*position, name), f"{name} must be a multiple of its page size, such as 2Mi or 1Gi"


def container_resources(holder: Obj) -> Reasons:
    """What is wrong in the `resources` of a container or a pod, whatever is added to them."""
    resources = holder["resources"]
    limits = resources.get("limits") or {}
    for field in ("limits", "requests"):
        yield from _amounts(resources.get(field), ("resources", field))
    for name, request in (resources.get("requests") or {}).items():
        if name in limits and request != limits[name]:
            wanted, limit = millis(request), millis(limits[name])
            if wanted is None or limit is None:
                continue
            if wanted > limit:
                yield ("resources", "requests"), f"the request for {name} is above its limit"
            elif wanted != limit and _is_exact(name):
                yield ("resources", "requests"), _not_overcommitted(name)


def container_resources_complete(holder: Obj) -> Reasons:
    limits, requests = (holder["resources"].get(field) or {} for field in ("limits", "requests"))
    for name in requests:
        if name not in limits and _is_exact(name):
            yield ("resources", "requests"), _not_overcommitted(name)
    yield from _huge_pages_alone({**limits, **requests}, ("resources",))


def _not_overcommitted(name: str) -> str:
    return f"{name} cannot be overcommitted: its limit must equal its request"


def _huge_pages_alone(amounts: Obj, position: Position) -> Reasons:
    if amounts.keys().isdisjoint(("cpu", "memory")) and any(name.startswith(_HUGE_PAGES) for name in amounts):
        yield position, "huge pages need a request or a limit for cpu or memory"


def overhead(spec: Obj) -> Reasons:
    yield from _amounts(spec["overhead"], ("overhead",))
    for name, quantity in spec["overhead"].items():
        yield ("overhead", name), _bad_name(name) or bad_amount(quantity)


def overhead_complete(spec: Obj) -> Reasons:
    yield from _huge_pages_alone(spec.get("overhead") or {}, ("overhead",))


def pod_resources(spec: Obj) -> Reasons:
    """What is wrong in the pod's own `resources`, whatever is added to them."""
    yield from container_resources(spec)
    if spec["resources"].get("claims"):
        yield ("resources", "claims"), "only a container's resources can have claims"
    for field in ("limits", "requests"):
        for name in spec["resources"].get(field) or ():
            if name not in ("cpu", "memory") and not name.startswith(_HUGE_PAGES):
                yield ("resources", field, name), "a pod's own resources are cpu, memory and hugepages-SIZE"


def pod_resources_complete(spec: Obj, is_pod: bool) -> Reasons:
    """The pod's own resources against its containers'. A Pod, unlike a template, gets defaults first."""
    own = {field: spec["resources"].get(field) or {} for field in ("limits", "requests")}
    totals = {field: _total(spec, field) for field in own}
    if is_pod and own["limits"]:
        filled = {
            name: f"{total}m" for name, total in totals["requests"].items() if name in ("cpu", "memory")
        }
        own["requests"] = filled | own["requests"]
    if is_pod:
        pages = {
            name: f"{total}m" for name, total in totals["limits"].items() if name.startswith(_HUGE_PAGES)
        }
        own["limits"] = {name: pages[name] for name in pages if name not in own["requests"]} | own["limits"]
    if spec["resources"].get("limits") or spec["resources"].get("requests"):
        yield from container_resources_complete({"resources": own})
    for name, total in totals["requests"].items():
        field = "requests" if name in (spec["resources"].get("requests") or ()) else "limits"
        if name in own[field] and total > (millis(own[field][name]) or 0):
            yield ("resources", field, name), f"the containers together request more {name} than this"
    for index, container in entries(spec, "containers"):
        for name, limit in (dig(container, "resources", "limits") or {}).items():
            if name in own["limits"] and (millis(limit) or 0) > (millis(own["limits"][name]) or 0):
                position = ("containers", index, "resources", "limits", name)
                yield position, f"the limit for {name} is above the pod's own"


def _total(spec: Obj, field: str) -> dict[str, int]:
    """A limit stands in for a request that is left out."""

    def amounts(container: Obj) -> dict[str, int]:
        given = (dig(container, "resources", "limits") or {}) | (dig(container, "resources", field) or {})
        return {name: millis(quantity) or 0 for name, quantity in given.items()}

    return peak_amounts({"spec": spec}, amounts)


def peak_amounts(template: Obj, amounts_of: Callable[[Obj], dict[str, int]]) -> dict[str, int]:
    """The most that the pod's containers hold at one time. A one-shot init container runs beside sidecars."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for field, container in containers(template):
        now = {name: running.get(name, 0) + amount for name, amount in amounts_of(container).items()}
        peak |= {name: max(peak.get(name, 0), amount) for name, amount in now.items()}
        if field == "containers" or is_native_sidecar(field, container):
            running |= now
    return peak


def _claims(resources: Obj) -> Reasons:
    requests: dict[str, set[str]] = {}
    for index, claim in entries(resources, "claims"):
        earlier, request = requests.setdefault(claim.get("name"), set()), claim.get("request") or ""
        # A claim with no request stands for all of its requests.
        if earlier and (not request or request in earlier or "" in earlier):
            yield ("claims", index), f"the claim {claim.get('name')} is used twice"
        earlier.add(request)


_CLAIM_SOURCE = StructRules(
    values=dict.fromkeys(_CLAIM_NAMES, names.bad_subdomain),
    never_empty=_CLAIM_NAMES,
    clashes={"": at_most_one(*_CLAIM_NAMES)},
    needs={"": at_least_one(*_CLAIM_NAMES)},
)

RULES = {
    "ClaimSource": _CLAIM_SOURCE,
    "PodResourceClaim": _CLAIM_SOURCE._replace(
        values={"name": names.bad_dns_label, **_CLAIM_SOURCE.values},
        needs={"": Changed(31, at_least_one("source"), at_least_one(*_CLAIM_NAMES))},
    ),
    "ResourceClaim": StructRules(values={"request": names.bad_dns_label}),
    "ResourceRequirements": StructRules(
        values={"limits": bad_amount, "requests": bad_amount},
        keys={"limits": _bad_name, "requests": _bad_name},
        clashes={"claims": _claims},
    ),
}
