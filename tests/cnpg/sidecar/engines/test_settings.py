"""What each engine is told about a store: encryption by S3, and Azure's other clouds."""

import base64

import pytest

from podgraft.cnpg.archive import read_archive
from podgraft.cnpg.sidecar.engines import walg_settings
from podgraft.cnpg.sidecar.engines.store import resolve
from tests.cnpg.rig.faults import Answer, answering
from tests.cnpg.rig.minio import KMS_KEY
from tests.cnpg.rig.pod import archive, recovering_cluster
from tests.cnpg.rig.rows import insert, rows, start_database
from tests.cnpg.rig.segments import name_of, write_ready
from tests.support.requirements import require_program
from tests.support.waiting import wait_for


def test_wal_and_backups_are_encrypted_with_the_named_key_and_restore(engine_bucket, start_pod, new_database):
    bucket, key = engine_bucket, [f"--sse-kms-key-id={KMS_KEY}"]
    wal = {"encryption": "aws:kms", "archiveAdditionalCommandArgs": key}
    data = {"encryption": "aws:kms", "additionalCommandArgs": key, "immediateCheckpoint": True}
    pod = start_pod(bucket.archive(wal=wal, data=data | {"compression": "lz4"}))
    start_database(pod, new_database)
    pod.manager.back_up()
    insert(pod, "a")
    pod.postgres.destroy()

    pod.recover(recovering_cluster())

    assert rows(pod) == "a"
    heads = [bucket.minio.s3.head_object(Bucket=bucket.name, Key=key) for key in bucket.find()]
    assert {head.get("SSEKMSKeyId") for head in heads} == {f"arn:aws:kms:{KMS_KEY}"}


@pytest.mark.parametrize(
    ("method", "env", "expected"),
    [
        ("", {}, (None, None)),
        ("aws:kms", {}, ("aws:kms", "alias/aws/s3")),
        ("aws:kms", {"WALG_S3_SSE_KMS_ID": "k"}, ("aws:kms", "k")),
        ("", {"WALG_S3_SSE_KMS_ID": "k"}, ("aws:kms", "k")),
        ("AES256", {"WALG_S3_SSE_KMS_ID": "k"}, ("AES256", None)),
        ("", {"WALG_S3_SSE": "AES256"}, ("AES256", None)),
    ],
)
def test_wal_g_gets_aws_kms_and_a_key_together_or_neither(method, env, expected, tmp_path):
    store = resolve(read_archive(archive("s3://b", spec={"engine": "wal-g"})), "pg", {}, tmp_path)
    store.env.update(env)

    assert tuple(walg_settings.encryption(store, method).values()) == expected


@pytest.mark.wal_g
@pytest.mark.parametrize(
    ("destination", "field", "value"),
    [
        ("https://acct.blob.cloud.test/box/pre", "storageSasToken", "sv=1&sig=hunter2"),
        (
            "azure://box/pre",
            "connectionString",
            f"AccountName=acct;AccountKey={base64.b64encode(b'hunter2').decode()};EndpointSuffix=cloud.test",
        ),
    ],
    ids=["URL", "connection string"],
)
def test_wal_g_goes_to_the_azure_cloud_that_is_named(destination, field, value, start_pod):
    require_program("wal-g")
    hosts = set()
    store = archive(
        destination, spec={"engine": "wal-g"}, azureCredentials={field: {"name": "s", "key": "k"}}
    )
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": value}}

    # A proxy that only notes where the connection was meant to go.
    with answering(lambda request: hosts.add(request.path) or Answer(403, b"")) as proxy:
        pod = start_pod(store, secret, env={"HTTPS_PROXY": proxy})
        path = write_ready(pod.pg_wal, name_of(1))
        with pytest.raises(Exception, match=r"DEADLINE_EXCEEDED|UNAVAILABLE"):
            pod.manager.archive(path, timeout=1)
        wait_for(lambda: hosts, "wal-g to connect")
        pod.sidecar.process.terminate()
        pod.sidecar.process.wait()

    assert hosts == {"acct.blob.cloud.test:443"}
