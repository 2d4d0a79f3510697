"""Reaching a store with a pod's identity or a CA of one's own.

The EKS agent and STS are stand-ins that hand out real temporary keys of MinIO's. Everything runs in a network
namespace with nothing but loopback, since an SDK that lacks credentials goes looking for them.
"""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest

from tests.cnpg.rig.faults import Answer, answering
from tests.cnpg.rig.minio import Minio
from tests.cnpg.rig.pod import running_cluster
from tests.cnpg.rig.refusals import refusal
from tests.cnpg.rig.segments import name_of, write_ready
from tests.support.commands import run
from tests.support.network import inside
from tests.support.requirements import require_program, require_root

ROLE = "arn:aws:iam::111122223333:role/example"
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    require_root()
    holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with (
        subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace,
    ):
        namespace.stdout.readline()
        with inside(f"/proc/{namespace.pid}/ns/net"):
            run([require_program("ip", "iproute2"), "link", "set", "lo", "up"])
            with Minio(tmp_path_factory.mktemp("minio"), tls=True) as server:
                yield server


def start_trusting(start_pod, bucket, env=None, **configuration):
    ca = {
        "kind": "Secret",
        "metadata": {"name": "ca"},
        "stringData": {"pem": bucket.minio.ca_file.read_text()},
    }
    store = bucket.archive(endpointCA={"name": "ca", "key": "pem"}, **configuration)
    untrusting = bucket.archive() | {"metadata": {"name": "untrusting"}}
    return start_pod(ca, store, untrusting, env=env)


def temporary_keys(minio, lifetime=timedelta(hours=1)):
    keys = minio.client("sts").assume_role(RoleArn=ROLE, RoleSessionName="test")["Credentials"]
    return keys | {"Expiration": f"{datetime.now(UTC) + lifetime:%Y-%m-%dT%H:%M:%SZ}"}


def test_a_custom_ca_is_trusted_only_where_it_is_named(engine_bucket, start_pod):
    pod = start_trusting(start_pod, engine_bucket)
    pod.manager.archive(write_ready(pod.pg_wal, name_of(1)))
    assert engine_bucket.find(name_of(1))

    pod.manager.cluster = running_cluster(archive="untrusting")

    assert "certificate" in refusal("UNAVAILABLE", pod.manager.archive, pod.pg_wal / name_of(1))


def test_an_argument_that_only_barman_knows_goes_to_its_own_commands_with_the_ca(bucket, start_pod):
    wal = {"compression": "gzip", "archiveAdditionalCommandArgs": ["--tags", "by,barman"]}
    pod = start_trusting(start_pod, bucket, wal=wal)

    pod.manager.archive(write_ready(pod.pg_wal, name_of(1)))

    (key,) = bucket.find(f"{name_of(1)}.gz")
    tags = bucket.minio.s3.get_object_tagging(Bucket=bucket.name, Key=key)["TagSet"]
    assert tags == [{"Key": "by", "Value": "barman"}]


def test_pod_identity_keys_are_fetched_when_the_agent_is_up_and_renewed(bucket, start_pod, tmp_path):
    token, seen = tmp_path / "token", []
    # So short a life that every request has to renew them.
    keys = temporary_keys(bucket.minio, timedelta(seconds=55))

    def agent(request):
        seen.append(request.headers["Authorization"])
        if seen[-1] == "not yet":
            return Answer(503, b"starting")
        return Answer(200, json.dumps(keys | {"Token": keys["SessionToken"]}).encode())

    with answering(agent) as url:
        token.write_text("not yet")
        env = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": url, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token}
        pod = start_trusting(start_pod, bucket, NO_KEYS | env, s3Credentials={"inheritFromIAMRole": True})
        refusal("UNAVAILABLE", pod.manager.archive, write_ready(pod.pg_wal, name_of(1)))
        for number, text in enumerate(("first token", "rotated token"), 1):
            token.write_text(text)
            pod.manager.archive(write_ready(pod.pg_wal, name_of(number)))
            assert seen[-1] == text

    assert len(bucket.find()) == 2


def test_irsa_trades_the_pods_token_for_keys(bucket, start_pod, tmp_path):
    (tmp_path / "token").write_text("projected token")
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in temporary_keys(bucket.minio).items())
    tag = "AssumeRoleWithWebIdentityResult"
    result = f"<{tag}><Credentials>{fields}</Credentials></{tag}>"
    asked = []

    def sts(request):
        asked.append(parse_qs(request.body.decode()))
        return Answer(200, f"<Response>{result}</Response>".encode())

    with answering(sts) as url:
        env = {
            "AWS_ROLE_ARN": ROLE,
            "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
            "AWS_ENDPOINT_URL_STS": url,
        }
        pod = start_trusting(start_pod, bucket, NO_KEYS | env, s3Credentials={"inheritFromIAMRole": True})
        pod.manager.archive(write_ready(pod.pg_wal, name_of(1)))

    assert [(form["RoleArn"], form["WebIdentityToken"]) for form in asked] == [([ROLE], ["projected token"])]
    assert bucket.find(name_of(1))
