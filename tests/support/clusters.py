"""Real Kubernetes clusters, started on first use and shared between tests and between pytest workers."""

import atexit
import fcntl
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tests.support.cache import locked
from tests.support.commands import ROOT, clean_env
from tests.support.heavy import needs
from tests.support.keeper.home import Home, Spec
from tests.support.kube import Kube
from tests.support.network import free_port
from tests.support.programs import kubernetes_program, program
from tests.support.requirements import require_nodes
from tests.support.waiting import wait_for

__all__ = ["V1_25", "V1_29", "V1_29_GATE_OFF", "V1_34", "V1_34_POLICIES", "Spec", "private", "shared"]

V1_25 = Spec("1.25.3")
V1_29 = Spec("1.29.4")
V1_29_GATE_OFF = Spec("1.29.4", gates=("SidecarContainers=false",))
V1_34 = Spec("1.34.3")
V1_34_POLICIES = Spec(
    gates=("MutatingAdmissionPolicy=true",),
    flags=("--runtime-config=admissionregistration.k8s.io/v1beta1=true",),
)

KEPT = Path(tempfile.gettempdir(), f"podgraft-kept-{os.getuid()}")
_POOL_VARIABLE = "PODGRAFT_TEST_POOL"


@contextmanager
def shared(spec: Spec | str = V1_34, *, pods: bool = False) -> Iterator[Kube]:
    """A new namespace in a cluster that others use too."""
    spec = _resolve(spec, pods)
    keep = bool(os.environ.get("PODGRAFT_TEST_KEEP"))
    home = Home((KEPT if keep else run_folder()) / spec.folder_name)
    with _in_use(home, spec, linger=300 if keep else 150), Kube.connect(home, private=False) as kube:
        yield kube


@contextmanager
def private(spec: Spec | str = V1_34, *, pods: bool = False) -> Iterator[Kube]:
    """A new namespace in a new cluster, which ends with the block."""
    home = Home(run_folder() / f"private-{secrets.token_hex(3)}")
    try:
        with _in_use(home, _resolve(spec, pods), linger=0), Kube.connect(home, private=True) as kube:
            yield kube
    finally:
        stop(home)


def run_folder() -> Path:
    """Where this run's clusters live. The first process to ask makes it, and its children inherit it."""
    if _POOL_VARIABLE not in os.environ:
        os.environ[_POOL_VARIABLE] = tempfile.mkdtemp(prefix="podgraft-")
        atexit.register(stop_all, Path(os.environ[_POOL_VARIABLE]))
    return Path(os.environ[_POOL_VARIABLE])


def running(folder: Path) -> list[Home]:
    return [home for home in (Home(lock.with_suffix("")) for lock in folder.glob("*.keeper")) if _alive(home)]


def stop(home: Home) -> None:
    with suppress(FileNotFoundError):
        home.stop.touch()
    wait_for(lambda: not _alive(home), f"{home.path.name} to stop", timeout=600)


def stop_all(folder: Path) -> None:
    for home in running(folder):
        stop(home)
    shutil.rmtree(folder, ignore_errors=True)


def _resolve(spec: Spec | str, pods: bool) -> Spec:
    needs("a cluster")
    spec = Spec(spec) if isinstance(spec, str) else spec
    if pods and not spec.nodes:
        # Two kubelets on one machine need `podLogsDir`, which came in 1.30.
        spec = replace(spec, nodes=2 if spec.minor >= 30 else 1)
    if spec.nodes:
        require_nodes()
    return spec


@contextmanager
def _in_use(home: Home, spec: Spec, linger: float) -> Iterator[None]:
    home.path.parent.mkdir(mode=0o700, exist_ok=True)
    with locked(home.users_lock, fcntl.LOCK_SH):
        with locked(home.start_lock):
            if not _alive(home):
                _start_keeper(home, spec, linger)
            wait_for(lambda: home.ready.exists() or not _alive(home), f"cluster {spec}", timeout=540)
            if not home.ready.exists():
                raise RuntimeError(f"cluster {spec} did not start\n{home.log_tails()}")
        try:
            yield
        finally:
            home.users_lock.touch()


def _alive(home: Home) -> bool:
    try:
        with locked(home.keeper_lock, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def _start_keeper(home: Home, spec: Spec, linger: float) -> None:
    # Fetched now, since there is no network behind the seal.
    program("etcd")
    kubernetes_program("kube-apiserver", spec.version)
    shutil.rmtree(home.path, ignore_errors=True)
    home.logs.mkdir(parents=True)
    home.write_settings(spec, port=free_port(), token=secrets.token_hex(16), linger=linger)
    with home.keeper_lock.open("a") as lock, (home.logs / "keeper.log").open("w") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        keeper = [sys.executable, "-m", "tests.support.keeper", "keep", str(home.path), str(lock.fileno())]
        # Through a shell that exits at once, so that the keeper is nobody's child to wait for.
        subprocess.run(
            ["sh", "-c", '"$@" &', "sh", *keeper],
            stdout=log,
            stderr=log,
            cwd=ROOT,
            env=clean_env(),
            pass_fds=[lock.fileno()],
            start_new_session=True,
            check=True,
        )
