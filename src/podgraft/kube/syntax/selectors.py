"""Label selectors."""

from collections.abc import Mapping

from podgraft.kube.objects import Obj, dig


def selects(selector: Obj, labels: Mapping[str, str]) -> bool:
    """Whether a selector with `matchLabels` and `matchExpressions` picks these labels."""
    for key, value in (selector.get("matchLabels") or {}).items():
        if labels.get(key) != value:
            return False
    return all(satisfies(expression, labels) for expression in selector.get("matchExpressions") or ())


def satisfies(expression: Obj, labels: Mapping[str, str]) -> bool:
    """Whether one requirement, of a label selector or a node selector term, holds."""
    operator: str = expression["operator"]
    value, values = labels.get(expression["key"]), expression.get("values")
    if operator in ("In", "NotIn"):
        return (value in (values or ())) == (operator == "In")
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int((values or [""])[0])
        except ValueError:
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    return (value is not None) == (operator == "Exists")


def requirements(selector: Obj | None) -> list[Obj]:
    """A selector as nothing but `matchExpressions`."""
    labels = (selector or {}).get("matchLabels") or {}
    equalities = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    return [*equalities, *((selector or {}).get("matchExpressions") or ())]


def selector_keys(selector: Obj) -> set[str]:
    expressions = selector.get("matchExpressions") or ()
    return {*(selector.get("matchLabels") or ()), *(expression["key"] for expression in expressions)}


def workload_selector(workload: Obj) -> Obj:
    """The selector of a workload, in the `matchLabels` form whatever its kind and age."""
    kind, selector = workload.get("kind"), dig(workload, "spec", "selector")
    if selector:
        return {"matchLabels": selector} if kind == "ReplicationController" else dict(selector)
    if kind in ("Pod", "PodTemplate", "Job", "CronJob"):
        return {}
    # Old API versions select by the template's own labels.
    return {"matchLabels": dig(workload, "spec", "template", "metadata", "labels") or {}}


def format_selector(selector: Obj) -> str:
    """The selector as the `labelSelector` query parameter spells it."""
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for expression in selector.get("matchExpressions") or ():
        key, operator = expression["key"], expression["operator"]
        if operator in ("In", "NotIn"):
            terms.append(f"{key} {operator.lower()} ({','.join(expression['values'])})")
        else:
            terms.append(key if operator == "Exists" else f"!{key}")
    return ",".join(terms)
