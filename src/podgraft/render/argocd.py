"""Build an Argo CD application's manifests as Argo CD would without a plugin.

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

from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.findings import Severity
from podgraft.kube.objects import dig
from podgraft.manifests.documents import load, split
from podgraft.manifests.files import ManifestFile, decode, read_files
from podgraft.render.stream import Rendering

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# Helm has no exit status for this. Argo CD looks for the same words.
_MISSING_DEPENDENCY = "but missing in charts"
_MANIFESTS = "manifests"
_SKIP_FILE = "+argocd:skip-file-rendering"
# Argo CD's build environment, as `$NAME` or `${NAME}`. A second `$` before it keeps it as text.
_VARIABLE = re.compile(
    r"\$(\$?)(\{)?(ARGOCD_APP_(?:NAME|NAMESPACE|PROJECT_NAME|REVISION(?:_SHORT(?:_8)?)?"
    r"|SOURCE_(?:PATH|REPO_URL|TARGET_REVISION)))\b(?(2)\})"
)


class PluginParameters(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """An Application's `spec.source.plugin.parameters`."""

    grafts: list[str] = []
    strict: bool = False
    namespace_labels: dict[str, str] = {}
    helper_image: str = ""
    release_name: str = ""
    values_files: list[str] = []
    values: str = ""
    helm_parameters: dict[str, str] = {}
    helm_string_parameters: dict[str, str] = {}

    @property
    def has_helm_settings(self) -> bool:
        values = (self.values_files, self.values, self.helm_parameters, self.helm_string_parameters)
        return any((self.release_name, *values))

    def with_variables(self, env: Mapping[str, str]) -> Self:
        """Fill in variables such as `$ARGOCD_APP_REVISION`, in the places where Argo CD does for a chart."""

        def value_of(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[3] not in env:
                raise InputError(f"a plugin parameter uses ${found[3]}, which is not set")
            return env[found[3]]

        def filled(values: Mapping[str, str]) -> dict[str, str]:
            return {key: _VARIABLE.sub(value_of, value) for key, value in values.items()}

        return msgspec.structs.replace(
            self,
            values_files=[_VARIABLE.sub(value_of, name) for name in self.values_files],
            helm_parameters=filled(self.helm_parameters),
            helm_string_parameters=filled(self.helm_string_parameters),
        )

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
            # Argo CD has no booleans, so `strict` comes as text.
            return msgspec.convert(given, cls, strict=False)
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
            parameters=PluginParameters.parse(env.get("ARGOCD_APP_PARAMETERS", "")).with_variables(env),
        )

    def cluster_flags(self) -> list[str]:
        """The flags that `helm template` and `podgraft render` share."""
        flags = {"namespace": self.namespace, "kube-version": self.kube_version}
        return [f"--{flag}={value}" for flag, value in flags.items() if value]

    def render_flags(self) -> list[str]:
        """The flags of `podgraft render` that this application stands for."""
        given = self.parameters
        grafts = [f"--graft=./{self.repository_path(name)}" for name in given.grafts or ["grafts"]]
        labels = [f"--namespace-labels={key}={value}" for key, value in given.namespace_labels.items()]
        helper = [f"--helper-image={given.helper_image}"] if given.helper_image else []
        return [*grafts, *labels, *helper, *["--strict"] * given.strict, *self.cluster_flags()]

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


def build_manifests(app: Application) -> list[ManifestFile]:
    """The output of Helm or kustomize, or the files in `manifests/` for a folder that uses neither."""
    if Path("Chart.yaml").is_file():
        with tempfile.TemporaryDirectory() as scratch:
            return [decode(_template_chart(app, Path(scratch)), "<helm template>")]
    if app.parameters.has_helm_settings:
        raise InputError("the Application has parameters for Helm, but its folder has no Chart.yaml")
    if any(Path(name).is_file() for name in _KUSTOMIZATIONS):
        return [decode(_run(["kustomize", "build", "."]), "<kustomize build>")]
    return _plain_manifests(Path(_MANIFESTS))


def check_none_left_out(rendering: Rendering) -> None:
    """Argo CD shows no warning, so a graft that could not be matched must fail the build to be noticed."""
    for _, finding in rendering.findings:
        if finding.code == Code.NOT_CHECKED and finding.severity is Severity.WARNING and not finding.path:
            raise InputError(
                f"{', '.join(finding.grafts)} would be left out of {finding.object}: give the namespace's "
                "labels in the plugin parameter namespace-labels, or put the Namespace among the manifests"
            )


def _plain_manifests(folder: Path) -> list[ManifestFile]:
    if not folder.is_dir():
        raise InputError(
            f"the application's folder has no Chart.yaml, no kustomization and no {folder}/: "
            f"move plain manifests into {folder}/"
        )
    for path in sorted(folder.rglob("*")):
        # Without its objects, Argo CD would prune them. A kustomization's patches would pass for objects.
        if path.suffix == ".jsonnet" or path.name in _KUSTOMIZATIONS:
            raise InputError(f"{path}: the plugin builds nothing in {folder}/, which is for plain manifests")
    return [file for file in read_files([str(folder)]) if _SKIP_FILE not in file.text and _has_objects(file)]


def _has_objects(file: ManifestFile) -> bool:
    """Argo CD passes over other YAML files in a folder, but fails on them in a plugin's output."""
    return "apiVersion" in file.text or any(dig(document.value, "kind") for document in split(file))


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
