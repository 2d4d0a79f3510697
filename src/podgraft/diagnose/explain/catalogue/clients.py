"""Errors about a manifest that cannot be decoded, and errors that kubectl and Helm word themselves."""

import re

from msgspec.structs import replace

from podgraft.diagnose.explain.known_error import ASK_WHY, NAME, KnownError
from podgraft.diagnose.removed_apis import REMOVED
from podgraft.kube.codes import Code
from podgraft.kube.fields.shapes import POD_SPEC, Shape
from podgraft.kube.fields.structure import closest
from podgraft.kube.findings import Finding

_FIELD = r"[-\w./\[\]]{1,250}"
_KEYED = r"(?:[-\w./]|\[[^\]\n]{0,300}\]){1,300}"
_CHECK = "`podgraft check FILE` gives the line"
_RESPELL = f"correct its spelling or its indentation: {_CHECK}"
_RETYPE = (
    f"quote text that looks like a number or boolean, and begin each entry of a list with a dash: {_CHECK}"
)
_CONTAINER = POD_SPEC.child("containers").item
_HOMES: dict[str, Shape] = {
    "the pod's spec, beside `containers`": POD_SPEC,
    "a container": _CONTAINER,
    "a container's securityContext": _CONTAINER.child("securityContext"),
    "the pod's securityContext": POD_SPEC.child("securityContext"),
    "a variable's valueFrom": _CONTAINER.child("env").item.child("valueFrom"),
    "an entry of envFrom": _CONTAINER.child("envFrom").item,
    "a container's resources": _CONTAINER.child("resources"),
}


def _unknown_field(finding: Finding, found: re.Match[str]) -> Finding:
    groups = found.groupdict()
    path = ".".join(filter(None, (finding.path, groups.get("field"))))
    field = path.rpartition(".")[2]
    home = next((place for place, shape in _HOMES.items() if field in shape.fields), None)
    similar = closest(field, [name for shape in _HOMES.values() for name in shape.fields])
    if home:
        fix = (
            f"it belongs in {home}: check its indentation. If it is there already, the cluster is too old "
            f"for it"
        )
    else:
        fix = f"write `{similar}`, if that is meant" if similar else finding.fix
    holder = f"A {groups['holder']} has" if groups.get("holder") else "There is"
    return replace(finding, path=path, message=f"{holder} no field `{field}` here.", fix=fix)


def _no_such_kind(finding: Finding, found: re.Match[str]) -> Finding:
    if removal := REMOVED.get((found["version"], found["kind"])):
        (major, minor), successor = removal
        message = f"Kubernetes {major}.{minor} removed {found['kind']} from {found['version']}."
        fix = (
            f"use apiVersion {successor}"
            if successor
            else "delete it from the manifests: it has no successor"
        )
        return replace(finding, code=Code.REMOVED_API, message=message, fix=fix)
    return finding


KNOWN_ERRORS = [
    KnownError(
        "unknown field",
        rf'(?:ValidationError\(\w{{1,60}}\.?({_FIELD})?\): )?unknown field "(?P<field>{_FIELD})"'
        r"(?: in [\w.-]{0,100}\.(?P<holder>\w{1,60}))?",
        Code.UNKNOWN_FIELD,
        "",
        _RESPELL,
        _unknown_field,
    ),
    KnownError(
        "found invalid field",
        r"found invalid field (?P<field>\w{1,60}) for v\w{1,10}\.(?P<holder>\w{1,60})",
        Code.UNKNOWN_FIELD,
        "",
        _RESPELL,
        _unknown_field,
    ),
    KnownError(
        "field not declared",
        rf"\.({_KEYED}): field not declared in schema",
        Code.UNKNOWN_FIELD,
        "",
        _RESPELL,
        _unknown_field,
    ),
    KnownError(
        "missing required field",
        rf'(?:ValidationError\(\w{{1,60}}\.?({_FIELD})?\): )?missing required field "(?P<field>\w{{1,60}})"',
        Code.INVALID_FIELD,
        "The field `{field}` is required here.",
        "add it. If it is there, a stray dash or a wrong indent has put it in another entry",
    ),
    KnownError(
        "invalid type for|cannot unmarshal|: expected ",
        rf"(?:ValidationError\(\w{{1,60}}\.({_FIELD})\): )?invalid type for \S{{1,200}} "
        r'got "(?P<got>\w{1,20})", expected "(?P<wanted>\w{1,20})"'
        r"|cannot unmarshal (?P<got2>\w{1,20}) (?:\S{1,30} )?into Go struct field "
        rf"\w{{0,60}}\.({_FIELD}) of type (?P<wanted2>[\w.\[\]*]{{1,80}})"
        rf"|\.({_KEYED}): expected (?P<wanted3>string|list|map|boolean|numeric)(?: \(int or float\))?, got",
        Code.INVALID_FIELD,
        "The value here is of the wrong type: it must be {wanted}.",
        _RETYPE,
    ),
    KnownError(
        "ReadString: |cannot convert ",
        r"v1\.EnvVar\.(?:v1\.EnvVar\.)?Value: ReadString: expects|cannot convert (?:int64|float64"
        r"|bool) to string",
        Code.INVALID_ENV,
        "A value that must be text, most often a variable's, is a number or a boolean. YAML reads 8080, "
        "true, yes and no as such.",
        f"put the value in quotes: {_CHECK}",
    ),
    KnownError(
        "ReadString: |decode slice|ReadMapCB|readObjectStart|readUint32",
        r"v1\.(?P<field>\w{1,40}\.\w{1,40}): (?:\[\][\w.]{1,60}: )?(?:ReadString|decode slice|ReadMapCB"
        r"|readObjectStart|readUint32):",
        Code.INVALID_FIELD,
        "The value of {field} is of the wrong type.",
        _RETYPE,
    ),
    KnownError(
        "quantities must match|unable to parse quantity",
        "quantities must match the regular expression|unable to parse quantity",
        Code.INVALID_FIELD,
        "A request, limit or size is not a quantity. Units are spelt as in 500m, 128Mi and 1G, never MB or "
        "GB.",
        f"correct it: {_CHECK}",
    ),
    KnownError(
        "illegal base64",
        "illegal base64 data at input byte",
        Code.INVALID_FIELD,
        "A value under a Secret's `data` is not base64.",
        "put plain text under `stringData`, or encode it with `printf %s VALUE | base64`",
    ),
    KnownError(
        "yaml: |mapping values",
        r"(?:yaml: |(?=mapping values))"
        r"(?:unmarshal errors: )?(?:line (?P<line>\d{1,7}): )?(?P<reason>did not find expected "
        r"[-\w',}\]<>\x20]{1,40}"
        r"|mapping values are not allowed|could not find expected ':'"
        r"|found character that cannot start any token"
        r"|block sequence entries are not allowed|found unknown escape character|found a tab character"
        r'|found unexpected end of stream|invalid map key|(?:mapping )?key "[^"\n]{1,100}" already (?:defined'
        r"|set))",
        Code.BAD_MANIFEST,
        "The text is not valid YAML: {reason} (line {line} of that document, which for Helm is the rendered "
        "one).",
        "check the indentation and quotes there, and that no placeholder is left. `helm template --debug` "
        "shows what a chart renders",
    ),
    KnownError(
        "not set|is missing in",
        r"(?:apiVersion|kind) not set|Object 'Kind' is missing in",
        Code.BAD_MANIFEST,
        "A document has no apiVersion or no kind. It is not a manifest, or a `---` or a `-}}}}` is out of "
        "place.",
        "apply only manifests, and check the first lines of each",
    ),
    KnownError(
        "removed kubernetes api",
        r"current release manifest contains removed kubernetes api[^\n]{0,2000}",
        Code.REMOVED_API,
        "The manifest that Helm stored for the last release uses an API that this cluster no longer serves, "
        "so a corrected chart is not enough.",
        "rewrite the stored manifest, as Helm's mapkubeapis plugin does, then upgrade",
    ),
    KnownError(
        "no matches for kind",
        r'no matches for kind "(?P<kind>\w{1,63})" in version "(?P<version>[-\w./]{1,200})"',
        Code.NOT_FOUND,
        "The cluster does not serve {kind} in {version}.",
        "correct the apiVersion (`kubectl api-resources` lists them), or install its definition first",
        _no_such_kind,
    ),
    KnownError(
        'namespaces "',
        rf'namespaces "(?P<space>{NAME})" not found',
        Code.NOT_FOUND,
        "Namespace {space} does not exist.",
        "kubectl create namespace {space}\nor check the context",
    ),
    KnownError(
        "does not match the namespace",
        r"the namespace (?:from|of) the provided object (?:\S{1,70} )?does not match the namespace",
        Code.OTHER_NAMESPACE,
        "The manifest names one namespace, and the command another.",
        "leave out -n, or correct metadata.namespace",
    ),
    KnownError(
        "cannot use generate name|resource name may not be empty",
        "cannot use generate name with apply|resource name may not be empty",
        Code.BAD_MANIFEST,
        "The object has no metadata.name. Apply needs one, and generateName will not do.",
        "give it a name, or use `kubectl create`",
    ),
    KnownError(
        "paused deployment",
        r"(?:can'{1,2}t restart|cannot rollback a) paused deployment",
        Code.PAUSED,
        "The Deployment is paused, so no change reaches its pods.",
        "kubectl rollout resume -n NAMESPACE deployment/{name}",
    ),
    KnownError(
        "only available for RollingUpdate",
        "rollout status is only available for RollingUpdate strategy type",
        Code.ON_DELETE,
        "The update strategy is OnDelete: a change reaches a pod only when that pod is deleted.",
        "delete the pods one at a time, or set spec.updateStrategy.type to RollingUpdate",
    ),
    KnownError(
        "cannot be imported|already exists\\. Unable|invalid ownership",
        rf'exists and cannot be imported into the current release[^\n]{{0,1000}}?release-name": must be set '
        rf'to "(?P<release>{NAME})"'
        rf'[^\n]{{0,300}}?release-namespace": must be set to "(?P<space>{NAME})"',
        Code.OTHER_MANAGER,
        "The object exists and was not made by Helm, which will not take it over unasked.",
        "run Helm with --take-ownership (3.17 and later),\nor kubectl annotate -n NAMESPACE {target} "
        "meta.helm.sh/release-name={release} meta.helm.sh/release-namespace={space} && "
        "kubectl label -n NAMESPACE {target} --overwrite app.kubernetes.io/managed-by=Helm",
    ),
    KnownError(
        "cannot be imported|already exists\\. Unable|invalid ownership",
        r"(?:exists and cannot be imported into the current release|invalid ownership metadata)[^\n]{0,1500}",
        Code.OTHER_MANAGER,
        "The object exists, and its labels and annotations say that it belongs to another release or tool.",
        "give it another name in this chart, or take it from that owner with --take-ownership (Helm 3.17 and "
        "later)",
    ),
    KnownError(
        "another operation",
        r"another operation \(install/upgrade/rollback\) is in progress",
        Code.RELEASE_STATE,
        "The release's last revision is pending. Another Helm is at work, or one was killed half way.",
        "if none is running, go back to the last deployed revision: helm rollback -n NAMESPACE RELEASE",
    ),
    KnownError(
        "has no deployed releases|a name that is still",
        "has no deployed releases|cannot re-?use a name that is still in use",
        Code.RELEASE_STATE,
        "A release of that name exists, perhaps only as a failed or unfinished install.",
        "use `helm upgrade --install`. If `helm history` shows no deployed revision, uninstall it first",
    ),
    KnownError(
        "but missing in charts",
        "found in Chart.yaml, but missing in charts/ directory",
        Code.BAD_MANIFEST,
        "The chart's dependencies have not been fetched, so nothing was rendered or sent.",
        "run `helm dependency build` on the chart",
    ),
    KnownError(
        "nil pointer evaluating",
        r"at <(?P<value>[^>\n]{1,200})>:\s{1,80}nil pointer evaluating",
        Code.BAD_MANIFEST,
        "The chart reads {value}, and a parent of it is not set. With --reuse-values, a new chart's defaults "
        "are left out.",
        "set that value, or upgrade with --reset-then-reuse-values",
    ),
    KnownError(
        "progress deadline|ProgressDeadline|Progress deadline|timed out progressing",
        "exceeded its progress deadline|ProgressDeadlineExceeded|Progress deadline exceeded"
        "|has timed out progressing",
        Code.ROLLOUT_STUCK,
        "The new pods did not get ready in time. This text does not say why.",
        ASK_WHY,
        vague=True,
    ),
    KnownError(
        "BackoffLimitExceeded|specified backoff|hooks failed|failed p(?:re|ost)-install",
        "BackoffLimitExceeded|reached the specified backoff limit|(?:pre|post)-upgrade hooks failed"
        "|failed p(?:re|ost)-install",
        Code.POD_FAILED,
        "A Job, such as a chart's hook, failed or did not finish. Its pod's log has the reason.",
        "podgraft why -n NAMESPACE",
        vague=True,
    ),
    KnownError(
        "timed out waiting for|FAILED: |resource not ready|not ready\\. status",
        r"(?:error|FAILED|being set): (?:timed out waiting for the condition|context deadline exceeded)"
        r"|resource not ready, name|resource \S{1,400} not ready\. status",
        Code.TIMED_OUT,
        "The wait ended before the pods were ready. This text does not say why.",
        ASK_WHY,
        vague=True,
    ),
]
