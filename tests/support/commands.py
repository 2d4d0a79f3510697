"""Running programs as a user would, cut off from the developer's own clusters and cloud accounts."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PODGRAFT = Path(sys.executable).with_name("podgraft")

_FOREIGN = ("AWS_", "AZURE_", "GOOGLE_", "HELM_", "KUBE", "GITHUB_", "NO_COLOR", "FORCE_COLOR", "COLUMNS")


def clean_env(extra: Mapping[str, object] | None = None) -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_FOREIGN) and not name.lower().endswith("_proxy")
    }
    env["PATH"] = os.pathsep.join([str(PODGRAFT.parent), env.get("PATH", os.defpath)])
    env["KUBECONFIG"] = os.devnull
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    return env | {name: str(value) for name, value in (extra or {}).items()}


def run(
    argv: Sequence[object],
    *,
    input: str | bytes | None = None,
    check: bool = True,
    env: Mapping[str, object] | None = None,
    cwd: Path | None = None,
    timeout: float = 300,
) -> subprocess.CompletedProcess[str]:
    """`env` adds to the clean environment. Line ends in the output are left as they are."""
    command = [str(word) for word in argv]
    done = subprocess.run(
        command,
        input=input.encode() if isinstance(input, str) else input or b"",
        capture_output=True,
        env=clean_env(env),
        cwd=cwd,
        timeout=timeout,
    )
    stdout, stderr = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    if check and done.returncode:
        raise AssertionError(f"{shlex.join(command)} exited {done.returncode}\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(command, done.returncode, stdout, stderr)


def podgraft(*args: object, check: bool = False, **options) -> subprocess.CompletedProcess[str]:
    return run([PODGRAFT, *args], check=check, **options)
