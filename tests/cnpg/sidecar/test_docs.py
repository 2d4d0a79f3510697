"""The manifests, metrics and command in the two pages about the sidecar."""

import re
import shlex

from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.archive import read_archive
from podgraft.cnpg.sidecar.recovery.route import RecoveryTarget
from podgraft.cnpg.sidecar.services.metrics import METRICS
from podgraft.cnpg.stores import Role, stores_of
from podgraft.manifests.documents import load
from tests.cnpg.rig.manager import Manager
from tests.cnpg.rig.processes import Server, accepts
from tests.support.commands import ROOT

TEXT = "".join((ROOT / f"docs/cnpg-{page}.md").read_text() for page in ("archive", "recovery"))
BLOCKS = re.findall(r"```yaml\n(.*?)\n *```", TEXT, re.S)


def manifests(kind):
    return [manifest for manifest in map(load, BLOCKS) if manifest["kind"] == kind]


def test_the_manifests_mean_what_the_text_says():
    (cluster,), (backup,) = manifests("Cluster"), manifests("Backup")

    assert [read_archive(archive).engine for archive in manifests("Archive")] == ["barman", "wal-g"]
    servers = {role: ref.server_name for role, ref in stores_of(cluster).items()}
    assert servers == {Role.OWN: "restored", Role.RECOVERY: "pg"}
    assert RecoveryTarget.of(cluster).time.hour == 14
    assert backup["spec"]["pluginConfiguration"]["name"] == PLUGIN_NAME


def test_the_command_serves_the_metrics_that_are_listed(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("d")
    monkeypatch.chdir(folder)
    (folder / "archive.yaml").write_text(BLOCKS[0])
    command = shlex.split(re.search(r"```sh\n(.*)", TEXT)[1])
    socket = folder / command[command.index("--socket") + 1]
    env = {"PGDATA": folder / "pgdata", "PODGRAFT_SCRATCH": folder}

    with Server(command, env, folder / "log", lambda: accepts(socket)):
        served = Manager(socket, {}).metrics()

    table = TEXT.partition("| Metric |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(served) == set(METRICS)
