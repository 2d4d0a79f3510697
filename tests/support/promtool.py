"""promtool, unpacked from a Debian package. Installing that package would start a Prometheus server."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.cache import CACHE, locked
from tests.support.requirements import require_program, require_root


def promtool() -> Path:
    apt, path = require_program("apt-get"), CACHE / "programs/promtool"
    with locked(CACHE / "locks/program-promtool"):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                download = [apt, "download", "-qq", "prometheus"]
                if subprocess.run(download, cwd=folder, check=False).returncode:
                    require_root("to update the package lists")
                    subprocess.run([apt, "update", "-qq"], check=True)
                    subprocess.run(download, cwd=folder, check=True)
                subprocess.run(["dpkg-deb", "-x", *Path(folder).glob("*.deb"), folder], check=True)
                Path(folder, "usr/bin/promtool").rename(path)
    return path
