"""`restartOnConfigChange` follows the keys that the pod reads, and no others."""

import pytest

from podgraft import ConfigRef, config_data
from podgraft.engine.record.format import CONFIG_DIGEST
from podgraft.kube.objects import pod_template
from tests.engine.builders import graft, grafted, workload

BY_VARIABLE = {"env": [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "s", "key": "A"}}}]}
WHOLE_VOLUME = {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}
ONE_ITEM = {"name": "s", "items": [{"key": "A", "path": "a"}]}
# What the first release wrote for a pod that uses the Secret, with the keys A and B, and with A alone.
RELEASED_BOTH, RELEASED_ONE = "0d74ab0a6131a99babc3663bc39fd658", "907c539dc8f48b1d1235960979901fb9"


def mounts(*sub_paths):
    return {
        "volumeMounts": [
            {"name": "v", "mountPath": f"/{n}", "subPath": sub} for n, sub in enumerate(sub_paths)
        ]
    }


def digest(obj, **content):
    configs = {ConfigRef("Secret", "s"): config_data({"kind": "Secret", "stringData": content})}
    result = grafted(graft("restartOnConfigChange: true"), obj, configs=configs)
    return pod_template(result)["metadata"]["annotations"][CONFIG_DIGEST]


@pytest.mark.parametrize(
    "obj",
    [
        workload(BY_VARIABLE),
        workload(mounts(""), {"volumes": [{"name": "v", "projected": {"sources": [{"secret": ONE_ITEM}]}}]}),
        workload(mounts("A"), WHOLE_VOLUME),
    ],
)
def test_only_the_key_that_is_read_counts(obj):
    first = digest(obj, A="a", B="b")
    assert first == digest(obj, A="a", B="other") == digest(obj, A="a") == RELEASED_ONE
    assert len({first, digest(obj, A="other", B="b"), digest(obj, B="b")}) == 3


@pytest.mark.parametrize(
    "obj",
    [
        workload({**BY_VARIABLE, "envFrom": [{"secretRef": {"name": "s"}}]}),
        workload(mounts(""), WHOLE_VOLUME),
        workload(mounts("A", ""), WHOLE_VOLUME),
    ],
)
def test_every_key_counts_where_the_whole_source_is_read(obj):
    assert digest(obj, A="a", B="b") == RELEASED_BOTH != digest(obj, A="a", B="other")


def test_a_digest_of_the_first_release_stands_until_its_source_changes():
    obj = workload(BY_VARIABLE, annotations={CONFIG_DIGEST: RELEASED_BOTH})
    assert digest(obj, A="a", B="b") == RELEASED_BOTH != digest(obj, A="other", B="b")
