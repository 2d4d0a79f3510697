"""The chart's alert rules, checked and run by promtool."""

import yaml

from tests.server.test_chart import rendered
from tests.support import commands
from tests.support.promtool import promtool

GRAFT = 'graft="Graft/g",graft_namespace="shop"'
# For each alert: a series, and a value of it that is well and one that is not.
CASES = {
    "PodgraftRolloutHalted": (f'podgraft_graft_degraded{{{GRAFT},reason="Halted"}}', "0+0x60", "1+0x60"),
    "PodgraftPodsFailing": (f'podgraft_graft_degraded{{{GRAFT},reason="PodsRefused"}}', "0+0x60", "1+0x60"),
    "PodgraftGraftRefused": (f'podgraft_graft_workloads{{{GRAFT},state="refused"}}', "0+0x60", "2+0x60"),
    "PodgraftGraftInvalid": ('podgraft_grafts{state="invalid"}', "0+0x60", "1+0x60"),
    "PodgraftNoLeader": ("podgraft_leader", "1+0x60", "0+0x60"),
    "PodgraftReviewsFailing": ('podgraft_reviews_total{result="failed"}', "5+0x60", "5+1x60"),
}


def test_there_are_no_rules_unless_asked_for():
    assert ("PrometheusRule", "podgraft") not in rendered()


def test_each_alert_fires_when_it_should_and_not_otherwise(tmp_path):
    rule = rendered("--set=alerts.enabled=true,alerts.labels.release=mine")["PrometheusRule", "podgraft"]
    assert rule["metadata"]["labels"]["release"] == "mine"
    assert {each["alert"] for each in rule["spec"]["groups"][0]["rules"]} == CASES.keys()
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)',
                    "eval_time": "45m",
                    "exp_samples": [{"labels": "{}", "value": firing}],
                }
            ],
        }
        for alert, (series, *both) in CASES.items()
        for firing, values in enumerate(both)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rule["spec"]))
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
    for args in (("check", "rules", "rules.yaml"), ("test", "rules", "tests.yaml")):
        assert "SUCCESS" in commands.run([promtool(), *args], cwd=tmp_path).stdout
