"""Explains any error of the API server's field validation, which has the form `PATH: TYPE: VALUE: DETAIL`."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from podgraft.diagnose.explain.known_error import error, without_log_tail
from podgraft.diagnose.wording import quoted
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding

# The type of error, and what it says about the field.
_TYPES = {
    "Invalid value": "has a value that is not allowed",
    "Unsupported value": "has a value that is not one of the choices",
    "Required value": "is required",
    "Duplicate value": "repeats an earlier entry's value",
    "Not found": "names something that the object does not have",
    "Forbidden": "is not allowed",
    "Too long": "is too long",
    "Too short": "is too short",
    "Too many": "has too many entries",
    "Too few": "has too few entries",
}
_TYPE = re.compile(f": ({'|'.join(_TYPES)})".replace(" ", r"\s{1,80}") + r"\b")
_PATH = re.compile(
    r"(?:(?<=is invalid: )|(?<=is invalid: \[)|(?<![\w./-])(?=(?:spec|metadata|data|template|containers"
    r"|env)\b))((?:[\w.]"
    r"|\[[^\[\]\s]*\])+)$"
)
_SCALAR = re.compile(r':\s*("(?:[^"\\\n]|\\.)*"|-?[\d.]+|true|false|null)(?=[:,\]"]|\s|$)')
_MAY_BE_SECRET = re.compile(r"env\[\d+\]\.(?:value|name)$|\b(?:args|command|data|stringData|annotations)\b")
_IN_POD = re.compile(r"(?:^|\.)(?:template\.|(?:initC|c)ontainers|volumes|tolerations|affinity|nodeSelector)")
_RECREATE = "delete the object and create it again, or give it a new name"
# The message and the fix.
FIXED_STATEFUL_SET = (
    "The update changes a part of a StatefulSet that is fixed: volumeClaimTemplates (their labels too), "
    "selector, serviceName or podManagementPolicy. The message does not say which.",
    "put that back, or replace the StatefulSet and keep its pods:\n"
    "kubectl delete -n NAMESPACE statefulset/{name} --cascade=orphan\n"
    "then apply again. Existing claims stay as they are",
)


class _Advice(NamedTuple):
    """What is known about one common validation error, beyond the API server's own words."""

    # Searched for in `PATH: TYPE: DETAIL`.
    pattern: str
    # Empty to keep the API server's words.
    message: str
    fix: str
    code: Code | None = None


_ADVICE = [
    _Advice(
        r"^spec\.template: .*field is immutable",
        "A Job's pod template cannot change, and the message does not say what differs. If your file is the "
        "same, a webhook may have changed the Job when it was created.",
        "see what differs: kubectl get job {name} -o yaml | podgraft check --against - FILE\n"
        "Then delete the Job and create it anew, or give it a new name.",
        Code.FIELD_CHANGED,
    ),
    _Advice(
        r"^spec\.selector: .*field is immutable",
        "A workload's selector cannot change. Labels that hold a version, and kustomize's commonLabels, "
        "change it.",
        "keep the selector that the live object has,\n"
        "or, at the cost of its pods: kubectl delete -n NAMESPACE {target}, "
        "and apply again",
        Code.FIELD_CHANGED,
    ),
    _Advice(
        "updates to statefulset spec for fields other than",
        *FIXED_STATEFUL_SET,
        Code.FIELD_CHANGED,
    ),
    _Advice(
        "immutable when .?immutable",
        "This ConfigMap or Secret is marked `immutable`.",
        "create one with a new name, and point the pods at that",
        Code.FIELD_CHANGED,
    ),
    _Advice(
        r"^spec\.clusterIP.*(?:immutable|may not change)",
        "A Service's address cannot change, and a forced replace or an empty `clusterIP` would change it.",
        "leave clusterIP out of the manifest, and do not use --force",
        Code.FIELD_CHANGED,
    ),
    _Advice(
        "immutable|may not change once set|cannot change roleRef",
        "",
        f"put the old value back, or {_RECREATE}",
        Code.FIELD_CHANGED,
    ),
    _Advice(
        r"selector.? does not match template",
        "",
        "give the template's metadata.labels every label that spec.selector asks for",
    ),
    _Advice(
        r"volume(?:Mounts|Devices)\[\d+\]\.name: Not found",
        "The container mounts the volume {value}, and the pod has no valid volume of that name.",
        "add it to the pod's `volumes`, or correct the name. An error in the volume itself has this effect "
        "too",
    ),
    _Advice(
        r"more than (?:1|one) (?:volume|handler) type|more than one field specified"
        r"|may not be specified when strategy",
        "Two alternatives are set at once ({detail}). If your file has only one, the other is left on the "
        "live object: an apply removes only what an apply wrote.",
        "set the old one to `null` in the manifest, and apply once",
    ),
    _Advice(
        r"must be less than or equal to \S+ limit",
        "The request {value} is above the limit ({detail}). If your file sets no limit, a LimitRange gave "
        "one.",
        "lower the request, or set a limit that is at least as high",
    ),
    _Advice(
        r"(?:ontainers\[\d+\]\.image|^spec\.template\.spec\.containers): Required",
        "",
        "set it. In a patch, this means that the container's name matches none, or that a merge patch "
        "replaced the list",
    ),
    _Advice(
        r"ports\[\d+\]\.name: Duplicate",
        "",
        "give each port its own name. If your file does, the old port is left on the live object: apply with "
        "--server-side",
    ),
    _Advice(
        r"mountPath: .*must be unique", "", "mount each path once. A webhook may have added the other mount"
    ),
    _Advice(
        r"Duplicate value", "", "keep one. If your file has only one, a patch or a webhook added the other"
    ),
    _Advice(
        r"^metadata\.annotations: Too long",
        "The annotations are over 256 KiB. Client-side apply keeps a copy of the whole object in one.",
        "apply with --server-side",
    ),
    _Advice(
        r"^metadata\.resourceVersion: .*must be specified",
        "The update has no resourceVersion. With apply, the last applied copy held one, so the patch removes "
        "it.",
        "delete the annotation kubectl.kubernetes.io/last-applied-configuration, and apply again. A program "
        "must send the version that it read",
        Code.WRITE_CONFLICT,
    ),
    _Advice(
        r"tolerations\[\d+\]",
        "",
        "with `operator: Exists` give no value, with `Equal` give a key, and spell the effect as listed",
    ),
    _Advice(
        r"restartPolicy: (?:Unsupported|Required)",
        "",
        "use Always in a Deployment, StatefulSet or DaemonSet, and Never or OnFailure in a Job",
    ),
    _Advice(r"must be no more than \d+ (?:characters|bytes)", "", "shorten it"),
]


class PastedFieldError(NamedTuple):
    """One validation error, and where it is in the text."""

    start: int
    end: int
    path: str
    type: str
    # Empty if it is a structure, or could be a secret.
    value: str
    detail: str


def find_field_errors(text: str) -> Iterator[PastedFieldError]:
    heads = []
    for found in _TYPE.finditer(text):
        if path := _PATH.search(text, max(found.start() - 300, 0), found.start()):
            heads.append((path.start(), found.end(), path[1], " ".join(found[1].split())))
    for (start, end, path_text, kind), (following, *_) in pairwise([*heads, (len(text), 0, "", "")]):
        value, detail = _value_and_detail(text[end:following], kind)
        yield PastedFieldError(
            start, end, path_text, kind, "" if _MAY_BE_SECRET.search(path_text) else value, detail
        )


def _value_and_detail(rest: str, kind: str) -> tuple[str, str]:
    # A line that a terminal or YAML wrapped goes on, indented.
    line, value = re.split(r"\n(?![ \t]+[^\s*])", rest, maxsplit=1)[0], ""
    if kind not in ("Required value", "Forbidden", "Too long", "Too short"):
        if scalar := _SCALAR.match(line):
            line, value = line[scalar.end() :], quoted(scalar[1], 80)
        else:
            # A structure, which may hold any of the pod's values. Only what follows it is kept.
            ends = list(re.finditer(r"[}\])](?=:\s+[a-zA-Z`])", line))
            if ends:
                line = line[ends[-1].end() :]
            else:
                line = "field is immutable" if re.search(r"field\s+is\s+immutable", rest[:100_000]) else ""
    detail = without_log_tail(line).strip(":, \t\r\n*")
    detail = detail.removesuffix("]") if detail.count("]") > detail.count("[") else detail
    return value, quoted(re.split(r"\(e\.g\.|\(?regex used", detail, maxsplit=1)[0].rstrip(", \t\r\n"))


def explain_field_error(found: PastedFieldError, blanks: dict[str, str]) -> Finding:
    """`blanks` has the object's `name`, and its `target` as kubectl takes it."""
    is_pod = blanks["target"].startswith("pod/") or _IN_POD.search(found.path)
    code = Code.INVALID_ENV if ".env" in found.path else Code.INVALID_POD if is_pod else Code.INVALID_FIELD
    said = "".join([f" ({found.value})" if found.value else "", f": {found.detail}" if found.detail else ""])
    message, fix = f"This field {_TYPES[found.type]}{said}.", "correct it"
    if code is not Code.INVALID_FIELD:
        fix += ". An index counts from 0, and `podgraft check FILE` gives the line"
    for advice in _ADVICE:
        if re.search(advice.pattern, f"{found.path}: {found.type}: {found.detail}"):
            filled = {**blanks, "value": found.value, "detail": found.detail}
            message, fix = advice.message.format(**filled) or message, advice.fix.format(**filled)
            return error(advice.code or code, found.path, message, fix)
    return error(code, found.path, message, fix)
