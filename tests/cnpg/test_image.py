"""What the sidecar's image installs."""

import re

from tests.cnpg.rig.tools import barman_bin
from tests.support.commands import ROOT


def normalised(name):
    return re.sub(r"[-_.]", "-", name).lower()


def test_every_package_that_barman_needs_is_pinned():
    pinned = re.findall(r"(?m)^([\w.-]+)==", (ROOT / "constraints.txt").read_text())
    records = barman_bin().parent.glob("lib/*/site-packages/*.dist-info")
    installed = {normalised(record.name.partition("-")[0]) for record in records}

    assert installed - set(map(normalised, pinned)) == {"barman"}
    assert '"barman==' in (ROOT / "pyproject.toml").read_text()
