"""The image of the real Dockerfile, built with no network on a base that is made here.

The base stands in for `python:3.13-slim`: conda-forge's Python, this machine's C library, and busybox.
"""

import hashlib
import re
import shlex
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.cache import CACHE, locked
from tests.support.commands import ROOT, run
from tests.support.images import Image, image_from_directory, install_busybox
from tests.support.programs import program
from tests.support.requirements import require_program, require_root

_HOME = CACHE / "product-image"
_BASE = "test.local/python:3.13"
_CONTEXT = ["Dockerfile", "LICENSE", "README.md", "constraints.txt", "pyproject.toml", "src"]
_UNUSED = shutil.ignore_patterns(
    "__pycache__", "*.a", "idlelib", "libicu*", "tcl*", "terminfo", "test", "tk*"
)
_KEPT_ARCHIVES = 6
_STORAGE = [f"--root={_HOME / 'storage'}", f"--runroot={_HOME / 'run'}", "--storage-driver=overlay"]
_BUILDAH = ["unshare", "--net", "--mount", "buildah", *_STORAGE]


def build(target: str = "podgraft", checkout: Path = ROOT) -> Image:
    """Built once for each state of the source, and named after it."""
    _require_builder()
    with locked(_HOME / "lock"), tempfile.TemporaryDirectory() as temporary:
        context = Path(temporary)
        _copy_context(checkout, context)
        tag = _digest(path for path in sorted(context.rglob("*")) if path.is_file())
        image = Image(f"test.local/{target}:{tag}", _HOME / f"{target}-{tag}.tar")
        if not image.archive.exists():
            options = _offline_options(context, target)
            _buildah("build", "--layers", *options, f"--target={target}", f"--tag={image.name}", context)
            partial = _HOME / "partial"
            partial.unlink(missing_ok=True)
            _buildah("push", image.name, f"docker-archive:{partial}:{image.name}")
            partial.replace(image.archive)
            for old in sorted(_HOME.glob("*.tar"), key=lambda path: -path.stat().st_mtime)[_KEPT_ARCHIVES:]:
                old.unlink()
        return image


@contextmanager
def offline_make_variables(target: str = "podgraft") -> Iterator[list[str]]:
    """Variables with which `make images` builds as the tests do, and shares their layers."""
    _require_builder()
    with locked(_HOME / "lock"):
        flags = shlex.join(_offline_options(ROOT, target))
        yield [f"BUILDAH={shlex.join(_BUILDAH)}", f"BUILD_FLAGS={flags}", f"STAGES={target}"]


def _require_builder() -> None:
    require_root("to build images")
    require_program("buildah", "buildah")
    require_program("busybox", "busybox-static")


def _offline_options(context: Path, target: str) -> list[str]:
    _make_base()
    wheels = _wheels(context, barman=target.startswith("sidecar"))
    return [
        "--isolation=chroot",
        "--pull-never",
        f"--build-arg=BASE={_BASE}",
        f"--volume={wheels}:/wheels:ro",
    ]


def _buildah(*args: object) -> None:
    run([*_BUILDAH, *args], timeout=900)


def _copy_context(checkout: Path, context: Path) -> None:
    for name in _CONTEXT:
        if (checkout / name).is_dir():
            shutil.copytree(checkout / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(checkout / name, context)


def _digest(files) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:12]


def _wheels(context: Path, barman: bool) -> Path:
    """What pip would fetch during the build."""
    settings = context / "pyproject.toml", context / "constraints.txt"
    folder = _HOME / "wheels"
    complete = folder / f".complete-{_digest(settings)}{'-barman' if barman else ''}"
    if not complete.exists():
        pyproject = tomllib.loads(settings[0].read_text())
        project = pyproject["project"]
        wanted = pyproject["build-system"]["requires"] + project["dependencies"]
        # An earlier release may have other extras.
        extras = project["optional-dependencies"]
        wanted += [name for extra, names in extras.items() if extra != "dev" for name in names]
        fetch = [program("python"), "-m", "pip", "wheel", "-w", folder, "-c", settings[1]]
        if barman:
            group = pyproject["dependency-groups"]["barman"]
            run([*fetch, "--no-deps", *group], timeout=900)
            wanted += [name for name in group if not name.startswith("barman")]
        run([*fetch, *wanted], timeout=900)
        complete.touch()
    return folder


def _make_base() -> None:
    complete = _HOME / f"base-{_digest([Path(__file__)])}"
    if complete.exists():
        return
    prefix = program("python").parents[1]
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        install_busybox(root)
        local = root / "usr/local"
        shutil.copytree(prefix / "lib", local / "lib", symlinks=True, ignore=_UNUSED)
        (local / "bin").mkdir()
        shutil.copy(program("python"), local / "bin/python3.13")
        for name in ("python", "python3"):
            (local / "bin" / name).symlink_to("python3.13")
        (local / "bin/pip").write_text('#!/bin/sh\nexec /usr/local/bin/python -m pip "$@"\n')
        (local / "bin/pip").chmod(0o755)
        for library in _system_libraries():
            copy = root / library.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
        (root / "etc").mkdir()
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        base = image_from_directory(_BASE, root, env={"LANG": "C.UTF-8"})
    _buildah("pull", f"docker-archive:{base.archive}")
    base.archive.unlink()
    complete.touch()


def _system_libraries() -> set[Path]:
    """The loader, and the libraries that a manylinux wheel may take for granted."""
    linked = {Path(name) for name in re.findall(r"(/\S+) \(0x", run(["ldd", "/bin/ls"]).stdout)}
    folder = next(library.parent for library in linked if library.name == "libc.so.6")
    names = ["dl.so.2", "gcc_s.so.1", "m.so.6", "pthread.so.0", "resolv.so.2", "rt.so.1", "stdc++.so.6"]
    return linked | {folder / f"lib{name}" for name in [*names, "util.so.1", "z.so.1"]}
