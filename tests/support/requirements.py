"""Skipping, with the reason, where a machine lacks what a test needs. In CI such a skip fails."""

import os
import shutil
import sys
from pathlib import Path
from unittest import SkipTest

from tests.support.heavy import needs

CNI_PLUGINS = Path("/usr/lib/cni")


def require_root(why: str = "to make namespaces") -> None:
    needs("root")
    if sys.platform != "linux" or os.geteuid() != 0:
        raise SkipTest(f"needs root on Linux {why}")


def require_program(name: str, package: str | None = None) -> Path:
    needs(f"the program {name}")
    found = shutil.which(name)
    if found is None:
        raise SkipTest(f"needs {name}" + (f" (Debian package {package})" if package else ""))
    return Path(found)


def require_nodes() -> None:
    require_root("to run kubelets")
    for name, package in [
        ("containerd", "containerd"),
        ("runc", "runc"),
        ("ip", "iproute2"),
        ("iptables", "iptables"),
        ("busybox", "busybox-static"),
        ("catatonit", "catatonit"),
        (str(CNI_PLUGINS / "bridge"), "containernetworking-plugins"),
    ]:
        require_program(name, package)
