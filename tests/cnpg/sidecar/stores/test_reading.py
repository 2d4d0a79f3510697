"""Reading an Archive and its Secrets, and starting with bad input."""

import json

import pytest

from podgraft.cnpg.archive import KeyRef, read_archive
from podgraft.cnpg.sidecar.engines.store import resolve
from podgraft.cnpg.sidecar.stores.sources import FileSource
from podgraft.cnpg.stores import Role
from podgraft.kube.errors import InputError
from tests.cnpg.rig.pod import archive
from tests.cnpg.rig.processes import Server, accepts
from tests.support.commands import PODGRAFT, podgraft


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (archive("s3://b", spec={"retentionPolicy": "30"}), "spec.retentionPolicy is '30'"),
        (archive("s3://b", spec={"retentionPolici": "30d"}), "did you mean retentionPolicy"),
        (archive("s3://b", wal={"compression": "zip"}), "spec.configuration.wal.compression"),
        (archive("s3://b", wal={"maxParallel": 0}), "maxParallel"),
        (archive("s3://b", spec={"engine": "wal-g"}, wal={"compression": "xz"}), "wal-g takes"),
        (archive("s3://b", serverName="pg"), "plugin parameter serverName"),
        (archive("bucket/path"), "must be s3://"),
        (archive("s3://user:hunter2@bucket"), "credentials go in a Secret"),
        (archive("s3://b", "https://user:hunter2@store.example"), "credentials go in a Secret"),
        (archive("s3://b", "store.example:9000"), "must be a URL"),
    ],
)
def test_a_bad_archive_is_named_with_its_fault(manifest, words, tmp_path):
    with pytest.raises(InputError) as caught:
        resolve(read_archive(manifest), "pg", {}, tmp_path)

    assert "Archive/store" in str(caught.value) and words in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_complaint_loses_its_credentials(tmp_path):
    selector = {"name": "azure", "key": "key"}
    manifest = archive("https://a.blob.core.windows.net/box", azureCredentials={"storageKey": selector})
    store = resolve(
        read_archive(manifest), "pg", {KeyRef("Secret", "azure", "key"): "hunter2+/=\n"}, tmp_path
    )

    said = store.explain("AuthenticationFailed for 'hunter2+/=' at /box?sig=abc&x=1\nAccountKey=def;")

    assert said == (
        "AuthenticationFailed for '***' at /box?sig=***&x=1 AccountKey=***; "
        "(the credentials come from key key of Secret azure)"
    )
    assert "hunter2" not in repr(store)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lone_archive_as_windows_saves_it_serves_a_request_with_no_cluster(encoding, tmp_path):
    text = "kind: Archive\r\nmetadata: {name: pg}\r\nspec:\r\n"
    text += "  configuration:\r\n    destinationPath: s3://b/ \r\n    wal:\r\n"
    (tmp_path / "archive.yaml").write_bytes(text.encode(encoding))
    source = FileSource(tmp_path / "archive.yaml")

    ref = source.stores({})[Role.OWN]

    assert resolve(source.read({}, ref)[0], ref.server_name, {}, tmp_path).url == "s3://b/pg"


@pytest.mark.parametrize(
    ("content", "socket", "pgdata", "words"),
    [
        ("kind: ConfigMap", "socket", "data", "holds no Archive"),
        (json.dumps(archive("s3://b")), "socket", "", "PGDATA is not set"),
        (json.dumps(archive("s3://b")), "s" * 120, "data", "cannot listen"),
        (json.dumps(archive("s3://b")), ".", "data", "cannot listen"),
    ],
    ids=["no store", "no PGDATA", "long socket", "directory as socket"],
)
def test_a_bad_start_is_an_error_and_not_a_traceback(content, socket, pgdata, words, tmp_path):
    (tmp_path / "archive.yaml").write_text(content)
    env = {"PGDATA": pgdata, "PODGRAFT_SCRATCH": tmp_path}

    done = podgraft("cnpg", "sidecar", "--archive", "archive.yaml", "--socket", socket, cwd=tmp_path, env=env)

    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_a_socket_may_have_a_name_of_one_character(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "archive.yaml").write_text(json.dumps(archive("s3://b", "http://127.0.0.1:1")))
    command = [PODGRAFT, "cnpg", "sidecar", "--archive", folder / "archive.yaml", "--socket", folder / "s"]
    env = {"PGDATA": folder / "pgdata", "PODGRAFT_SCRATCH": folder}

    with Server(command, env, folder / "log", lambda: accepts(folder / "s")):
        assert (folder / "s").is_socket()
