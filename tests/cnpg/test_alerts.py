"""The chart's alert rules for the plugin, run by promtool."""

import re

import yaml

from podgraft.cnpg.operator.refusal_metric import REFUSED
from podgraft.cnpg.sidecar.services.metrics import METRICS, PREFIX
from tests.server.test_chart import rendered
from tests.support import commands
from tests.support.promtool import promtool

WELL = dict.fromkeys(METRICS, "0+0x60") | {
    "wal_archived_total": "0+1x60",
    "first_recoverability_point": "9+0x60",
    "recovery_refused_timestamp": "-9999+0x60",
}
ALWAYS = "1+0x60"
# How the series differ from those of a healthy Cluster, and the one alert that then fires.
CASES = [
    ({}, None),
    ({"wal_archive_failures_total": "0+1x60"}, None),
    ({"wal_archive_failures_total": "0+1x60", "wal_archived_total": ALWAYS}, "PodgraftArchivingFailing"),
    ({"wal_backlog_files": "0+5x60"}, "PodgraftWalBacklog"),
    ({"store_unreachable": ALWAYS}, "PodgraftStoreUnreachable"),
    ({"base_backup_missing": ALWAYS}, "PodgraftNoBaseBackup"),
    ({"wal_gap": ALWAYS, "first_recoverability_point": "0+0x60"}, "PodgraftWalGap"),
    ({"wal_gap": ALWAYS}, "PodgraftOlderWalGap"),
    ({"last_failed_backup_timestamp": ALWAYS}, "PodgraftBackupFailed"),
    ({"last_failed_backup_timestamp": ALWAYS, "last_available_backup_timestamp": "2+0x60"}, None),
    ({"retention_failing": ALWAYS}, "PodgraftRetentionFailing"),
    ({"recovery_refused_timestamp": "600+0x60"}, "PodgraftRecoveryRefused"),
]


def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    values = "--set=alerts.enabled=true,cnpg.enabled=true,serve.enabled=false"
    spec = rendered(values)["PrometheusRule", "podgraft"]["spec"]
    ((_, rules),) = (group.values() for group in spec["groups"])
    assert {rule["alert"] for rule in rules} == {alert for _, alert in CASES if alert}
    exported = {REFUSED.describe()[0].name, *(PREFIX + name for name in METRICS)}
    assert set(re.findall(rf"{PREFIX}\w+", str(rules))) <= exported
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'{PREFIX}{name}{{pod="pg-1"}}', "values": values}
                for name, values in (WELL | changes).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "45m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for changes, alert in CASES
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))

    assert "SUCCESS" in commands.run([promtool(), "test", "rules", "tests.yaml"], cwd=tmp_path).stdout
