"""Errors of patching and applying: conflicts between writers, and patches that cannot be merged."""

import re
from collections import Counter

from msgspec.structs import replace

from podgraft.diagnose.explain.known_error import KnownError, by_identity
from podgraft.diagnose.wording import quoted, some
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding

_PATH = r"""\.(?:[-\w./]|\[[^\]\n]{0,300}\]){1,300}"""
_MANAGER = (
    r'conflicts? with "[^"\n]{1,128}"(?: with subresource "\w{1,20}")?(?: using [\w./-]{1,100})?(?: at '
    r"\S{1,30})?:"
)
# Managers that wrote once, at somebody's command, and do not write again by themselves.
_ONE_OFF = {
    "kubectl-client-side-apply": "an earlier client-side `kubectl apply`",
    "before-first-apply": "whatever wrote the object before its first server-side apply",
    "kubectl": "an earlier `kubectl apply --server-side`",
}


def _conflicts(finding: Finding, found: re.Match[str]) -> Finding:
    managers = list(dict.fromkeys(re.findall(r'conflicts?\s+with\s+"([^"]+)"', found[0])))
    paths = [by_identity(path) for path in re.findall(rf"(?<=\s){_PATH}", found[0])]
    owners = some(_ONE_OFF.get(manager) or quoted(manager, 60) for manager in managers)
    fields = some((path.removeprefix("spec.template.spec.") for path in paths), 5) or "some fields"
    message = f"This apply is server-side, and would change {fields}, last written by {owners}."
    fix = "take the fields over, once: apply again with --force-conflicts (Helm 4 has that flag too)"
    if others := [name for name in managers if name not in _ONE_OFF and not name.startswith("kubectl-")]:
        message += f" If {some(quoted(name, 60) for name in others)} still runs, it will write them back."
        fix = f"leave the fields out of your manifest, or change them at that manager's source.\nOr {fix}"
    return replace(finding, path=paths[0] if paths else "", message=message, fix=fix)


def _repeated_entry(finding: Finding, found: re.Match[str]) -> Finding:
    """Only the second list is read, which has keys alone. The first has the values."""
    for entries in reversed(re.split(r"\$setElementOrder\s+list", found[0])[1:]):
        keys = re.findall(r"map\[(\w+):([^\s\]]{1,253})\]", entries)
        if repeated := [key for key, times in Counter(keys).items() if times > 1]:
            names = some(value for _, value in repeated)
            if repeated[0][0] != "name":
                message = (
                    f"Two entries have the {repeated[0][0]} {names}, which breaks the client-side merge."
                )
                return replace(finding, message=message, fix="keep one, or apply with --server-side")
            message = f"{names} is defined twice, which breaks the client-side merge. Order is not the cause."
            fix = "keep one definition: `podgraft check FILE` gives the lines"
            return replace(finding, code=Code.DUPLICATE_ENV, message=message, fix=fix)
    return finding


KNOWN_ERRORS = [
    KnownError(
        "conflicts? with ",
        rf"(?:Apply failed with \d{{1,4}} conflicts?: )?(?:{_MANAGER}(?:\s{{1,80}}(?:- "
        rf")?{_PATH}){{0,200}}\s{{0,80}}){{1,20}}",
        Code.FIELD_CONFLICT,
        "",
        "",
        _conflicts,
    ),
    KnownError(
        "order in patch|setElementOrder list",
        # The first list may be of any length, so the match begins after it.
        r"doesn'{1,2}t match \$setElementOrder list:?\s{0,80}\[?(?:map\[[^\]]{1,300}\]\s{0,80}){0,2000}",
        Code.SHARED_MERGE_KEY,
        "Two entries of one list, most often variables, have the same key, in the new manifest or in the "
        "live object. That breaks the client-side merge. Order is not the cause.",
        "keep one of each: `podgraft check FILE` finds them in a file, and `podgraft why` in the cluster",
        _repeated_entry,
    ),
    KnownError(
        "duplicate entries",
        rf"({_PATH}): duplicate entries for key (?P<key>\[[^\]\n]{{1,300}}\])",
        Code.SHARED_MERGE_KEY,
        "Two entries of this list have the key {key}, which server-side apply refuses.",
        "keep one",
    ),
    KnownError(
        "declared merge key|omits key field",
        r'does not contain declared merge key: (?P<key>\w{1,40})|omits key field "(?P<key2>\w{1,40})"',
        Code.BAD_PATCH,
        "An entry of a list has no `{key}`, which is how entries are matched. A stray dash or a wrong indent "
        "splits one entry into two.",
        "give every entry of that list its `{key}`",
    ),
    KnownError(
        "object has been modified",
        r"the object has been modified; please apply your changes to the latest version",
        Code.WRITE_CONFLICT,
        "The request has a resourceVersion that is out of date: somebody else wrote the object after it was "
        "read.",
        "remove metadata.resourceVersion, uid and status from the manifest. A program must read again and "
        "retry",
    ),
    KnownError(
        "Precondition failed: UID|uid mismatch",
        r"Precondition failed: UID in|uid mismatch: the provided object",
        Code.WRITE_CONFLICT,
        "The request has the uid of an object that has since been deleted or replaced.",
        "remove metadata.uid and resourceVersion from the manifest",
    ),
    KnownError(
        "object is being deleted",
        "object is being deleted:",
        Code.WRITE_CONFLICT,
        "An object of that name is still being deleted.",
        "wait until it is gone. If it stays, see to its finalizers",
    ),
    KnownError(
        '" already exists',
        r'[a-z][a-z0-9.]{1,100} "[-a-z0-9.]{1,253}" already exists',
        Code.WRITE_CONFLICT,
        "An object of that name exists, and this request only creates.",
        "use `kubectl apply`, or delete the old one first. A Helm hook needs the delete policy "
        "before-hook-creation",
    ),
    KnownError(
        "operation does not apply|testing value|Unable to access invalid",
        r"(?:add|replace|remove|move|copy|test) operation does not apply: "
        r'(?:doc is missing (?:path|key): "?(?P<pointer>/[^\s":]{1,300}))?'
        r"|testing value (?P<pointer2>/\S{1,300}) failed|Unable to access invalid index",
        Code.BAD_PATCH,
        "The JSON patch does not fit the object, which lacks what it expects at {pointer}. An append fails "
        "if the list does not exist.",
        "add the parent first, or use a strategic merge patch, or a graft: neither needs the list to exist",
    ),
    KnownError(
        "rejected our request",
        "the server rejected our request due to an error in our request",
        Code.BAD_PATCH,
        "The API server gives no reason. That is how it answers a JSON patch whose path does not exist, or "
        "whose test fails. An append fails if the list does not exist.",
        "compare the patch's paths with the object, or use a strategic merge patch",
        vague=True,
    ),
    KnownError(
        "cannot unmarshal (?:object|array) into Go value",
        r"cannot unmarshal (?:object into Go value of type (?:jsonpatch\.Patch|\[\]\S{0,40})"
        r"|array into Go value of type map)",
        Code.BAD_PATCH,
        "The patch is not of the type that was declared. A JSON patch is a list, and a merge patch a "
        "mapping.",
        "pass --type=json for a list of operations, and only then",
    ),
    KnownError(
        "unknown format - accepted",
        "the body of the request was in an unknown format - accepted media types include",
        Code.BAD_PATCH,
        "The server does not take this type of patch here. Custom resources have no strategic merge.",
        "pass --type=merge or --type=json, or set the Content-Type to match",
    ),
    KnownError(
        "unrecognized type: ",
        r"unrecognized type: (?P<wanted>string|int32|int64|bool)",
        Code.INVALID_FIELD,
        "A field that must be of type {wanted} has another. Most often a variable, label or annotation is a "
        "bare number or boolean, or a port is in quotes.",
        "correct the quotes: `podgraft check FILE` gives the line",
    ),
    KnownError(
        "managedFields must be nil|should not be set on objects",
        "metadata.managedFields must be nil|resourceVersion should not be set on objects to be created",
        Code.BAD_MANIFEST,
        "The manifest is a copy of a live object, with fields that only the API server may set.",
        "remove metadata.managedFields, resourceVersion and uid, and status",
    ),
]
