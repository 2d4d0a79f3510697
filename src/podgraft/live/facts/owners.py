"""Reading what the cluster knows of a workload's past: its Helm release's manifest, and its revisions.

The engine needs them to take a graft back rightly. Both rights are optional: without them it goes by the
workload alone, and says where that leaves doubt.
"""

import base64
import zlib
from collections import defaultdict

import msgspec
from msgspec import Struct, structs

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import CONTROLLER_REVISIONS, SECRETS
from podgraft.engine.inputs import Facts, Revision
from podgraft.engine.record.format import record_text
from podgraft.kube.errors import InputError
from podgraft.kube.objects import TARGET_KINDS, Obj, controller_of, dig, generation, qualified_kind
from podgraft.kube.ownership.declared import HELM_RELEASE
from podgraft.kube.packed import pack, unpack
from podgraft.kube.syntax.names import bad_dns_label, bad_label_value
from podgraft.manifests.documents import split
from podgraft.manifests.files import ManifestFile

_HELM_NAMESPACE = "meta.helm.sh/release-namespace"
_LARGEST_RELEASE = 64 << 20
# It takes a graft's write and a rollback to part a template from its record.
_FIRST_ROLLBACK_GENERATION = 3


class _Release(Struct):
    manifest: str = ""


class OwnerFacts:
    """A cache for one command, or for one write of the controller's."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # By namespace and release: each workload's manifest, by kind, namespace and name.
        self._releases: dict[tuple[str, str], dict[tuple[str, str, str], bytes]] = {}
        # By namespace and the workload's uid: its revisions, newest first.
        self._revisions: dict[str, dict[str, list[bytes]]] = {}

    async def with_revisions(self, facts: Facts, workload: Obj, labels: str = "") -> Facts:
        """They count even where there is no record: a rollback can bring back a graft that was removed.

        `labels` narrows the list, for a caller that asks about no other workload of the namespace.
        """
        if (
            qualified_kind(workload) not in ("StatefulSet", "DaemonSet")
            or generation(workload) < _FIRST_ROLLBACK_GENERATION
        ):
            return facts
        namespace = workload["metadata"]["namespace"]
        if namespace not in self._revisions:
            self._revisions[namespace] = await self._list_revisions(namespace, labels)
        packed = self._revisions[namespace].get(workload["metadata"]["uid"], ())
        return structs.replace(facts, revisions=tuple(Revision(**unpack(each)) for each in packed))

    async def with_helm_manifest(self, facts: Facts, workload: Obj) -> Facts:
        metadata = workload["metadata"]
        name = dig(metadata, "annotations", HELM_RELEASE)
        if not name:
            return facts
        release = dig(metadata, "annotations", _HELM_NAMESPACE) or metadata["namespace"], name
        if release not in self._releases:
            self._releases[release] = await self._read_release(*release)
        packed = self._releases[release].get(
            (qualified_kind(workload), metadata["namespace"], metadata["name"])
        )
        return structs.replace(facts, helm_manifest=unpack(packed)) if packed else facts

    async def _list_revisions(self, namespace: str, labels: str) -> dict[str, list[bytes]]:
        try:
            found = await self._client.list(CONTROLLER_REVISIONS, namespace, labels=labels)
        except ForbiddenError:
            return {}
        grafted = {dig(controller_of(each), "uid") for each in found if record_text(each) is not None}
        revisions = defaultdict(list)
        for each in sorted(found, key=lambda each: -each.get("revision", 0)):
            owner, template = dig(controller_of(each), "uid"), dig(each, "data", "spec", "template")
            if owner in grafted and isinstance(template, dict):
                template = {key: value for key, value in template.items() if key != "$patch"}
                revisions[owner].append(pack({"template": template, "record_text": record_text(each)}))
        return revisions

    async def _read_release(self, namespace: str, name: str) -> dict[tuple[str, str, str], bytes]:
        """The workloads of the newest revision. In a hook that is the one being installed."""
        if bad_dns_label(namespace) or bad_label_value(name):
            return {}
        try:
            labels = f"owner=helm,name={name}"
            stored = await self._client.list(SECRETS, namespace, labels=labels, metadata_only=True)
            if not stored:
                return {}
            # By `list`, which is the right that the controller may have.
            fields = f"metadata.name={max(stored, key=_version)['metadata']['name']}"
            secrets = await self._client.list(SECRETS, namespace, fields=fields)
        except ForbiddenError:
            return {}
        try:
            return _workloads(_manifest(secrets[0]), namespace) if secrets else {}
        except (ValueError, zlib.error, msgspec.DecodeError, InputError):
            return {}


def _version(secret: Obj) -> int:
    text = dig(secret, "metadata", "labels", "version") or ""
    return int(text) if text.isdecimal() else 0


def _manifest(secret: Obj) -> str:
    """Helm stores a release as JSON, gzipped and in base64, which the Secret encodes once more."""
    compressed = base64.b64decode(base64.b64decode(dig(secret, "data", "release") or ""))
    text = zlib.decompressobj(wbits=31).decompress(compressed, _LARGEST_RELEASE)
    return msgspec.json.decode(text, type=_Release).manifest


def _workloads(manifest: str, namespace: str) -> dict[tuple[str, str, str], bytes]:
    workloads = {}
    for document in split(ManifestFile("the Helm release", manifest)):
        may_have_pods = document.may_hold(TARGET_KINDS) or "containers" in document.text
        for located in document.objects() if may_have_pods else ():
            obj = located.object
            place = str(dig(obj, "metadata", "namespace") or namespace), str(dig(obj, "metadata", "name"))
            workloads[qualified_kind(obj), *place] = pack(obj)
    return workloads
