"""The parts of one instance pod as plain processes: the sidecar, PostgreSQL and the manager between them."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from podgraft.cnpg import PLUGIN_NAME
from tests.cnpg.rig.manager import Manager
from tests.cnpg.rig.minio import CREDENTIALS
from tests.cnpg.rig.postgres import Postgres
from tests.cnpg.rig.processes import Server, accepts
from tests.cnpg.rig.tools import barman_bin
from tests.support.commands import PODGRAFT, ROOT


def archive(destination: str, endpoint: str = "", spec: Mapping | None = None, **configuration) -> dict:
    configuration |= {"destinationPath": destination} | ({"endpointURL": endpoint} if endpoint else {})
    return {
        "apiVersion": "podgraft.dev/v1",
        "kind": "Archive",
        "metadata": {"name": "store"},
        "spec": {"configuration": configuration, **(spec or {})},
    }


def plugin(**parameters: str) -> dict:
    return {"name": PLUGIN_NAME, "parameters": parameters}


def running_cluster(name: str = "pg", **parameters: str) -> dict:
    entry = plugin(**parameters or {"archive": "store"}) | {"isWALArchiver": True}
    return {
        "metadata": {"name": name, "uid": f"uid-of-{name}"},
        "spec": {"plugins": [entry]},
        "status": {"currentPrimary": f"{name}-1"},
    }


def recovering_cluster(source: str = "pg", **target: object) -> dict:
    return {
        "metadata": {"name": "restored", "uid": "uid-of-restored"},
        "spec": {
            "bootstrap": {"recovery": {"source": "origin", "recoveryTarget": target}},
            "externalClusters": [{"name": "origin", "plugin": plugin(archive="store", serverName=source)}],
        },
    }


class Pod:
    def __init__(
        self, objects: list[dict] | None, cluster: dict, env: Mapping | None = None, podgraft: Path = PODGRAFT
    ) -> None:
        """`objects` go into the file of --archive. Without them the sidecar asks the API server."""
        # Not pytest's folder, whose path is too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="pod-"))
        self.pgdata = self.folder / "data/pgdata"
        self.pg_wal = self.pgdata / "pg_wal"
        self.socket = self.folder / "plugins" / PLUGIN_NAME
        self.postgres = Postgres(self.pgdata, self.folder)
        self.manager = Manager(self.socket, cluster)
        self.manifest = self.folder / "archive.yaml"
        self.manifest.write_text("\n---\n".join(map(json.dumps, objects or ())))
        options = ["--socket", self.socket, *(["--archive", self.manifest] if objects else [])]
        variables = {
            **CREDENTIALS,
            **self.postgres.env,
            "POD_NAME": f"{cluster['metadata']['name']}-1",
            "PODGRAFT_SCRATCH": self.folder / "scratch",
            "PATH": f"{barman_bin()}{os.pathsep}{os.environ['PATH']}",
            **(env or {}),
        }
        self.sidecar = Server(
            [podgraft, "cnpg", "sidecar", *options],
            {name: value for name, value in variables.items() if value is not None},
            self.folder / "sidecar.log",
            lambda: accepts(self.socket),
        )

    def __enter__(self) -> Self:
        self.sidecar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.postgres.stop("immediate")
        self.sidecar.kill()
        # pytest shows these when a test fails.
        for log in self.folder.glob("*.log") if "PYTEST_CURRENT_TEST" in os.environ else ():
            print(f"--- {log}", log.read_text(errors="replace")[-3000:], sep="\n", file=sys.stderr)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def manager_command(self) -> str:
        """Stands for /controller/manager, with the Cluster as it is now."""
        return f"{sys.executable} {ROOT}/tests/cnpg/rig/manager.py {self.socket} {self._save_cluster()}"

    def _save_cluster(self) -> Path:
        """In one step, since PostgreSQL may be running the command that reads it."""
        draft = self.folder / "cluster.draft"
        draft.write_text(json.dumps(self.manager.cluster))
        return draft.replace(self.folder / "cluster.json")

    def start_primary(self) -> None:
        command = f"{self.manager_command} wal-archive %p"
        self.postgres.configure(f"archive_mode = on\narchive_command = '{command}'")
        self.postgres.start()

    def start_standby(self) -> None:
        """As the designated primary of a replica cluster, which archives what it replays."""
        manager = self.manager_command
        self.postgres.configure(
            f"archive_mode = always\narchive_command = '{manager} wal-archive %p'\n"
            f"restore_command = '{manager} wal-restore %f %p'\nwal_retrieve_retry_interval = 500ms"
        )
        (self.pgdata / "standby.signal").touch()
        self.postgres.start()

    def promote(self) -> None:
        self._save_cluster()
        self.postgres.tool("pg_ctl", "promote", "--no-wait")
        self.postgres.wait_until_promoted()

    def recover(self, cluster: dict, *, wait: bool = True) -> None:
        """What the recovery Job does: call the hook, add the target, and let PostgreSQL replay."""
        self.manager.cluster = cluster
        self.replay(self.manager.restore(), wait=wait)

    def replay(self, restore_config: str, *, wait: bool = True) -> None:
        target = self.manager.cluster["spec"]["bootstrap"]["recovery"]["recoveryTarget"]
        settings = {
            "archive_command": "false",
            "recovery_target_time": target.get("targetTime", ""),
            "recovery_target_lsn": target.get("targetLSN", ""),
            "recovery_target": "immediate" if target.get("targetImmediate") else "",
            "recovery_target_timeline": target.get("targetTLI", "latest"),
        }
        lines = "".join(f"{name} = '{value}'\n" for name, value in settings.items() if value)
        config = restore_config.replace("/controller/manager", self.manager_command)
        (self.pgdata / "postgresql.auto.conf").write_text(config + lines)
        (self.pgdata / "standby.signal").unlink(missing_ok=True)
        (self.pgdata / "recovery.signal").touch()
        self.postgres.start(wait=wait)
        if wait:
            self.postgres.wait_until_promoted()

    def become_primary(self, cluster: dict) -> None:
        """What the first instance pod does with the data directory that the Job left."""
        self.postgres.stop("immediate")
        (self.pgdata / "postgresql.auto.conf").write_text("")
        self.manager.cluster = cluster
        self.start_primary()
