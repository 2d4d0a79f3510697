"""Build an Argo CD application's manifests with Helm or kustomize, as Argo CD would without a plugin.

Whoever may edit an Application chooses its parameters. So they reach Helm as arguments, never through a
shell, and the files that they name must lie in the application's repository.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from podgraft.kube.errors import InputError, PodgraftError
from podgraft.manifests.documents import load

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# Helm has no exit status for this. Argo CD looks for the same words.
_MISSING_DEPENDENCY = "but missing in charts"


class PluginParameters(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """An Application's `spec.source.plugin.parameters`. All but `grafts` are for Helm."""

    grafts: list[str] = []
    release_name: str = ""
    values_files: list[str] = []
    values: str = ""
    helm_parameters: dict[str, str] = {}
    helm_string_parameters: dict[str, str] = {}

    @classmethod
    def parse(cls, text: str) -> Self:
        """A misspelt parameter is an error: ignoring it would deploy the chart's defaults."""
        try:
            entries = msgspec.json.decode(text or "null", type=list[dict[str, Any]] | None) or []
            given: dict[str, object] = {}
            for entry in entries:
                name = str(entry.pop("name", ""))
                filled = [value for value in entry.values() if value]
                if name in given or len(filled) > 1:
                    raise InputError(f"the plugin parameter {name!r} is given more than once")
                if filled:
                    given[name] = filled[0]
            return msgspec.convert(given, cls)
        except msgspec.DecodeError as error:
            names = ", ".join(cls.__struct_encode_fields__)
            raise InputError(f"bad plugin parameters: {error}. The plugin takes {names}") from error


class Application(msgspec.Struct, frozen=True):
    """What Argo CD tells a plugin, which it starts in the application's folder."""

    name: str
    namespace: str
    source_path: str
    kube_version: str
    api_versions: list[str]
    parameters: PluginParameters

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        if not env.get("ARGOCD_APP_NAME"):
            raise InputError("ARGOCD_APP_NAME is not set: Argo CD's plugin server runs this command")
        return cls(
            # Outside Argo CD's own namespace, it is NAMESPACE_NAME.
            name=env["ARGOCD_APP_NAME"].split("_", 1)[-1],
            namespace=env.get("ARGOCD_APP_NAMESPACE", ""),
            source_path=env.get("ARGOCD_APP_SOURCE_PATH", ""),
            kube_version=env.get("KUBE_VERSION", ""),
            api_versions=list(filter(None, env.get("KUBE_API_VERSIONS", "").split(","))),
            parameters=PluginParameters.parse(env.get("ARGOCD_APP_PARAMETERS", "")),
        )

    def cluster_flags(self) -> list[str]:
        """The flags that `helm template` and `podgraft render` share."""
        flags = {"namespace": self.namespace, "kube-version": self.kube_version}
        return [f"--{flag}={value}" for flag, value in flags.items() if value]

    def repository_path(self, name: str) -> Path:
        """The path that a parameter names. As in Argo CD, a leading slash means the repository's root."""
        root = Path.cwd()
        # With manifest-generate-paths, Argo CD may send only the lower part of the repository.
        for part in reversed(Path(self.source_path).parts):
            if root.name != part:
                break
            root = root.parent
        path = os.path.realpath(root / name.lstrip("/") if name.startswith("/") else name)
        if not Path(path).is_relative_to(root) or not os.path.exists(path):
            raise InputError(f"{name!r} is not in the application's repository")
        return Path(os.path.relpath(path))


def build_manifests(app: Application) -> bytes | None:
    """The output of Helm or kustomize, or None for a folder that uses neither."""
    if Path("Chart.yaml").is_file():
        with tempfile.TemporaryDirectory() as scratch:
            return _template_chart(app, Path(scratch))
    if app.parameters != PluginParameters(grafts=app.parameters.grafts):
        raise InputError("the Application has parameters for Helm, but its folder has no Chart.yaml")
    if any(Path(name).is_file() for name in _KUSTOMIZATIONS):
        return _run(["kustomize", "build", "."])
    return None


def _template_chart(app: Application, scratch: Path) -> bytes:
    given = app.parameters
    flags = [*app.cluster_flags(), *(f"--api-versions={version}" for version in app.api_versions)]
    # Helm gets copies, since it would split a file's name at commas and fetch one that looks like a URL.
    for index, content in enumerate([*_values_files(app), given.values.encode()]):
        (scratch / f"values-{index}.yaml").write_bytes(content)
        flags.append(f"--values={scratch}/values-{index}.yaml")
    flags += [f"--set={key}={_one_value(value)}" for key, value in given.helm_parameters.items()]
    flags += [f"--set-literal={key}={value}" for key, value in given.helm_string_parameters.items()]
    command = ["helm", "template", "--include-crds", *flags, "--", given.release_name or app.name, "."]
    try:
        return _run(command)
    except PodgraftError as error:
        if _MISSING_DEPENDENCY not in str(error):
            raise
    _build_dependencies(scratch)
    return _run(command)


def _values_files(app: Application) -> list[bytes]:
    try:
        return [app.repository_path(name).read_bytes() for name in app.parameters.values_files]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def _one_value(value: str) -> str:
    """Escape commas as Argo CD does: everywhere but in a `{a,b}` list, or where they already are."""
    return value if value.startswith("{") and value.endswith("}") else re.sub(r"(?<!\\),", r"\\,", value)


def _build_dependencies(scratch: Path) -> None:
    # Applications are built side by side, so each has its own list of repositories and its own cache.
    repositories = scratch / "repositories.yaml"
    if os.path.isfile(mounted := os.environ.get("HELM_REPOSITORY_CONFIG", "")):
        shutil.copyfile(mounted, repositories)
    env = os.environ | {"HELM_REPOSITORY_CONFIG": str(repositories), "HELM_CACHE_HOME": str(scratch)}
    listed = _urls(Path("Chart.yaml"), "dependencies", "repository")
    listed |= _urls(Path("requirements.yaml"), "dependencies", "repository")
    # With a Chart.lock, Helm refuses a repository that was not added.
    for index, url in enumerate(sorted(listed - _urls(repositories, "repositories", "url"))):
        _run(["helm", "repo", "add", f"podgraft-dependency-{index}", url], env)
    _run(["helm", "dependency", "build", "."], env)


def _urls(file: Path, section: str, field: str) -> set[str]:
    """The HTTP addresses in a list in one of Helm's files."""
    document = load(file.read_text(encoding="utf-8"), str(file)) if file.is_file() else None
    urls = (str(entry.get(field)) for entry in (document or {}).get(section) or [])
    return {url.rstrip("/") for url in urls if url.startswith(("http://", "https://"))}


def _run(command: Sequence[str], env: Mapping[str, str] | None = None) -> bytes:
    """The whole output of a command that succeeded. Part of it would have Argo CD prune the rest."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env, check=False)
    except (OSError, ValueError) as error:
        raise PodgraftError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        raise PodgraftError(
            f"{command[0]} {command[1]} failed: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout
