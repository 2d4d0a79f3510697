"""Reads kubeconfig files to find the cluster and the user, by kubectl's rules."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from podgraft.kube.errors import AccessError, InputError
from podgraft.kube.objects import Obj
from podgraft.manifests.documents import load
from podgraft.manifests.files import read_file

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_IMPERSONATION = ("as_user", "as_uid", "as_groups", "as_user_extra")


class Cluster(Struct, frozen=True, rename="kebab"):
    """A kubeconfig's `cluster` entry: where the API server is, and how to trust it."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Obj] = []


class Variable(Struct, frozen=True):
    """An environment variable for an exec plugin."""

    name: str
    value: str = ""


class ExecPlugin(Struct, frozen=True, rename="camel"):
    """A user's `exec` entry: a program that prints a credential."""

    api_version: str
    command: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(Struct, frozen=True):
    """A user's `auth-provider` entry, which is the older way to plug in a login."""

    name: str = ""
    config: Obj = {}


class User(Struct, frozen=True, rename="kebab"):
    """A kubeconfig's `user` entry: how to authenticate, and whom to impersonate."""

    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: ExecPlugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def __repr__(self) -> str:
        return "User(...)"


class Connection(Struct, frozen=True):
    """All that it takes to reach one cluster: a kubeconfig's context, or the pod's service account."""

    context: str
    namespace: str
    cluster: Cluster
    user: User

    @property
    def server(self) -> str:
        return self.cluster.server if "://" in self.cluster.server else f"https://{self.cluster.server}"


def load_connection(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    namespace: str | None = None,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
) -> Connection:
    """From `kubeconfig`, else the files in $KUBECONFIG, else ~/.kube/config, else the pod we run in."""
    if as_groups and not as_user:
        raise InputError("--as-group needs --as")
    if kubeconfig and not Path(kubeconfig).expanduser().exists():
        raise InputError(f"the kubeconfig {kubeconfig} does not exist")
    names = (
        [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    )
    paths = [Path(os.path.expanduser(name)) for name in names if name]
    merged = _merge([path for path in paths if os.path.exists(path)])
    if context or merged["current-context"] or merged["context"]:
        connection = _choose(merged, context)
    elif (
        not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists()
    ):
        connection = _in_cluster()
    else:
        raise AccessError(
            f"no cluster to talk to: found no kubeconfig with a context at {', '.join(map(str, paths))}, "
            "and no service account token. Pass --kubeconfig, or set KUBECONFIG."
        )
    user = connection.user
    if as_user:
        user = msgspec.structs.replace(user, as_user=as_user, as_groups=list(as_groups), as_uid="")
    return msgspec.structs.replace(connection, namespace=namespace or connection.namespace, user=user)


def _merge(paths: Sequence[Path]) -> Obj:
    """Merge kubeconfig files. Of entries with one name, and of current contexts, the first is taken whole."""
    merged: Obj = {"current-context": "", "cluster": {}, "user": {}, "context": {}}
    for path in paths:
        config = _read(path)
        merged["current-context"] = merged["current-context"] or str(config.get("current-context") or "")
        for section in ("cluster", "user", "context"):
            entries = config.get(f"{section}s") or []
            if not isinstance(entries, list) or not all(_is_entry(entry, section) for entry in entries):
                raise InputError(
                    f"{path}: `{section}s` must be a list of entries with `name` and `{section}`"
                )
            for entry in entries:
                merged[section].setdefault(str(entry["name"]), _anchored(entry.get(section) or {}, path))
    return merged


def _is_entry(entry: object, section: str) -> bool:
    return isinstance(entry, dict) and "name" in entry and isinstance(entry.get(section) or {}, dict)


def _read(path: Path) -> Obj:
    config = load(read_file(str(path)).text, str(path)) or {}
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a kubeconfig")
    return config


def _anchored(entry: Obj, path: Path) -> Obj:
    """The entry without its nulls, and with its paths resolved against the file that holds it."""
    entry = _without_nulls(entry)
    folder = path.absolute().parent
    for field in _PATH_FIELDS:
        if entry.get(field) and isinstance(entry[field], str):
            entry[field] = str(folder / entry[field])
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        plugin["command"] = str(folder / str(plugin["command"]))
    return entry


def _without_nulls(entry: Obj) -> Obj:
    return {k: _without_nulls(v) if isinstance(v, dict) else v for k, v in entry.items() if v is not None}


def _choose(merged: Obj, context: str | None) -> Connection:
    name = context or merged["current-context"]
    if name not in merged["context"]:
        problem = f"has no context {name!r}" if name else "has no current context"
        known = ", ".join(sorted(merged["context"])) or "none"
        raise InputError(f"the kubeconfig {problem}. Choose one with --context: {known}")
    chosen = merged["context"][name]

    def part(section: str, model: type[Any]) -> Any:
        key = str(chosen.get(section) or "")
        if key and key not in merged[section]:
            raise InputError(f"context {name!r} names the {section} {key!r}, which the kubeconfig lacks")
        try:
            return msgspec.convert(merged[section].get(key, {}), model)
        except msgspec.ValidationError as error:
            raise InputError(f"{section} {key!r} in the kubeconfig: {error}") from None

    cluster = part("cluster", Cluster)
    if not cluster.server:
        raise InputError(f"the cluster of context {name!r} has no `server`")
    for field, address in (("server", cluster.server), ("proxy-url", cluster.proxy_url)):
        if not _is_address(address):
            raise InputError(f"the cluster of context {name!r} has a `{field}` with a bad host or port")
    user = part("user", User)
    if cluster.server.lower().startswith("http://"):
        # As with kubectl, credentials never travel in the clear. `kubectl proxy` adds its own.
        user = User(**{field: getattr(user, field) for field in _IMPERSONATION})
    return Connection(name, str(chosen.get("namespace") or "default"), cluster, user)


def _is_address(text: str) -> bool:
    try:
        return urlsplit(text if "://" in text else f"//{text}").port != 0
    except ValueError:
        return False


def _in_cluster() -> Connection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    namespace = SERVICE_ACCOUNT / "namespace"
    return Connection(
        "in-cluster",
        namespace.read_text().strip() if namespace.exists() else "default",
        Cluster(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
        ),
        User(token_file=str(SERVICE_ACCOUNT / "token")),
    )
