"""Values that would arrive and be wrong, told from files alone."""

import json

import pytest
import yaml

from podgraft.cli.main import main
from tests.diagnose.why.asking import app, config_map, env, secret, taken_from
from tests.support.workloads import deployment

REDIS = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "redis"},
    "spec": {"ports": [{"port": 6379}]},
}
A = env(A="1")
PASSWORD = app(env=[taken_from("secret", "db", "P")])


def hook(*words):
    return {"preStop": {"exec": {"command": list(words)}}}


@pytest.mark.parametrize(
    ("spec", "others", "expected"),
    [
        (app(env=A, command=["run", "--a=${A}"]), [], "warning suspect-value"),
        (app(env=A, command=["run"], args=["$A"]), [], "warning suspect-value"),
        (app(env=A, command=None, args=["$A"]), [], "note suspect-value"),
        (app(env=A, command=["run", "$(A)", "$$A", "$B", "${A:-2}"]), [], ""),
        (app(env=A, command=["tini", "--", "/bin/bash", "-ec", "run $A"]), [], ""),
        (app(env=A, command=None, args=["-c", "run $A"]), [], ""),
        (app(env=env(A="1", B="${A}")), [], "note suspect-value"),
        (app(env=env(PATH="$PATH:/more")), [], "warning suspect-value"),
        (app(env=A, lifecycle=hook("stop", "$(A)")), [], "warning suspect-value"),
        (app(env=A, lifecycle=hook("sh", "-c", "stop $A")), [], ""),
        (
            app(envFrom=[{"configMapRef": {"name": "c"}}], command=["run", "$K"]),
            [config_map("c", K="1")],
            "warning suspect-value",
        ),
        (app(env=env(URL="$(REDIS_PORT)")), [REDIS], ""),
        (app(env=env(URL="$(REDIS_PORT)")), [], "note unresolved-reference"),
        (
            {**app(env=env(URL="$(REDIS_PORT)")), "enableServiceLinks": False},
            [REDIS],
            "warning unresolved-reference",
        ),
        (app(env=env(URL="redis:$(REDIS_PORT)")), [REDIS], "warning service-link"),
        (app(env=env(REDIS_PORT="1", URL="redis:$(REDIS_PORT)")), [REDIS], ""),
        (app(script="serve ${REDIS_PORT:-6379}"), [REDIS], "warning service-link"),
        (app(script="serve ${REDIS_PORT:-6379}"), [], ""),
        (PASSWORD, [secret("db", P="x\n")], "warning suspect-value"),
        (PASSWORD, [secret("db", P="\ufeffx")], "warning suspect-value"),
        (PASSWORD, [secret("db", P="-a -b\n")], "note suspect-value"),
        (PASSWORD, [secret("db", P="a\nb\n", UNUSED="x\n")], ""),
        (PASSWORD, [secret("db", P='{"a":1}\n')], ""),
        (PASSWORD, [secret("db-7h5k8m2g9t", P="x")], "warning missing-config"),
        (PASSWORD, [secret("db-production", P="x")], ""),
        (PASSWORD, [secret("db") | {"data": {"P": "${FILLED_IN_LATER}"}}], ""),
        ({"imagePullSecrets": [{"name": "db"}]}, [secret("db")], "warning missing-config"),
        ({"imagePullSecrets": [{"name": "db"}]}, [], ""),
        (
            app(ports=[{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]),
            [],
            "note shared-merge-key",
        ),
        ({"hostAliases": [{"ip": "10.0.0.1", "hostnames": [n]} for n in "ab"]}, [], "note shared-merge-key"),
    ],
)
def test_what_check_says(tmp_path, capsys, spec, others, expected):
    (tmp_path / "app.yaml").write_text(yaml.safe_dump_all([deployment(**spec), *others]))
    main(["check", "-o", "json", str(tmp_path / "app.yaml")])
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert ", ".join(f"{found['severity']} {found['code']}" for found in findings) == expected
