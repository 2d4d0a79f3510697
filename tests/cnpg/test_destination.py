"""Each spelling of a destination reaches the same place with either engine, or is refused."""

import pytest

from podgraft.cnpg.destination import for_engine, provider_of, walg_azure_prefix

PUBLIC = "https://acct.blob.core.windows.net/box/pre"
CHINA = "https://acct.blob.core.chinacloudapi.cn/box/pre"
EMULATOR = "http://127.0.0.1:10000/acct/box/pre"
ACCOUNT = {"AZURE_STORAGE_ACCOUNT": "acct"}


def connection(text):
    return {"AZURE_STORAGE_CONNECTION_STRING": text}


@pytest.mark.parametrize("engine", ["barman", "wal-g"])
def test_googles_console_url_is_a_gcs_bucket(engine):
    console = "https://console.cloud.google.com/storage/browser/bucket/pre"

    assert provider_of(console) == "gcs"
    assert for_engine(engine, console, {}) == ("gs://bucket/pre", {})


@pytest.mark.parametrize(
    ("destination", "env", "expected"),
    [
        (PUBLIC, {"AZURE_STORAGE_KEY": "k"}, {"AZURE_STORAGE_ACCESS_KEY": "k"}),
        (CHINA, {}, {"AZURE_ENDPOINT_SUFFIX": "core.chinacloudapi.cn"}),
        ("azure://acct/box/pre", ACCOUNT, {}),
        ("azure://acct/box/pre", {"AZURE_STORAGE_KEY": "k"}, {"AZURE_STORAGE_ACCESS_KEY": "k"}),
        ("azure://acct.blob.core.windows.net/box/pre", {}, {}),
        (
            PUBLIC,
            connection("AccountName=acct;AccountKey=a2V5==;EndpointSuffix=core.usgovcloudapi.net;"),
            {"AZURE_STORAGE_ACCESS_KEY": "a2V5==", "AZURE_ENDPOINT_SUFFIX": "core.usgovcloudapi.net"},
        ),
        (
            "azure://box/pre",
            connection("BlobEndpoint=https://acct.blob.cloud.test/;SharedAccessSignature=sv=1&sig=x"),
            {"AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=x", "AZURE_ENDPOINT_SUFFIX": "cloud.test"},
        ),
    ],
)
def test_wal_g_gets_the_account_the_cloud_and_the_container(destination, env, expected):
    url, variables = for_engine("wal-g", destination, env)

    assert (walg_azure_prefix(url), variables) == ("azure://box/pre", ACCOUNT | expected)


@pytest.mark.parametrize(
    ("destination", "env", "expected"),
    [
        (PUBLIC, {}, PUBLIC),
        ("azure://box/pre", ACCOUNT, PUBLIC),
        ("azure://box/pre", connection("AccountName=acct;EndpointSuffix=core.chinacloudapi.cn"), PUBLIC),
        (EMULATOR, connection("AccountName=acct"), EMULATOR),
        (PUBLIC.replace("https", "azure"), {}, PUBLIC.replace("https", "azure")),
        ("azure://box/pre/fix", ACCOUNT, f"{PUBLIC}/fix"),
    ],
)
def test_barman_gets_a_url_in_which_it_finds_the_container(destination, env, expected):
    assert for_engine("barman", destination, env).url == expected


@pytest.mark.parametrize(
    ("engine", "destination", "env", "words"),
    [
        ("barman", "azure://box/pre", {}, "needs storageAccount"),
        ("wal-g", EMULATOR, ACCOUNT, "use the engine barman"),
        ("wal-g", PUBLIC, connection("BlobEndpoint=http://127.0.0.1:10000/acct"), "use the engine barman"),
        ("barman", CHINA, {"AZURE_STORAGE_SAS_TOKEN": "sig=x"}, "needs azureCredentials.connectionString"),
        (
            "barman",
            "azure://box",
            ACCOUNT | {"AZURE_ENVIRONMENT_NAME": "AzureChinaCloud"},
            "connectionString",
        ),
        ("barman", "https://acct.blob.core.windows.net", {}, "names no container"),
    ],
)
def test_what_would_go_to_another_place_is_refused(engine, destination, env, words):
    with pytest.raises(ValueError, match=words):
        for_engine(engine, destination, env)


@pytest.mark.parametrize(
    ("engine", "destination", "env", "other"),
    [
        ("wal-g", "azure://x/box/pre", ACCOUNT, "https://acct.blob.core.windows.net/x/box/pre"),
        (
            "wal-g",
            "azure://acct/box/pre",
            {"AZURE_STORAGE_SAS_TOKEN": "sig=x"},
            "https://ACCOUNT.blob.core.windows.net/acct/box/pre",
        ),
        (
            "barman",
            "azure://x/y/box/pre",
            connection("AccountName=acct"),
            "https://acct.blob.core.windows.net/x/y/box/pre",
        ),
    ],
)
def test_a_destination_that_release_0_1_read_otherwise_is_refused_with_both(engine, destination, env, other):
    with pytest.raises(ValueError, match="two places") as refusal:
        for_engine(engine, destination, env)

    assert f"{PUBLIC} to go on with what podgraft 0.1 stored, or {other} if" in str(refusal.value)


def test_without_a_container_wal_g_takes_the_server_name_for_it():
    url, _ = for_engine("wal-g", "https://acct.blob.core.windows.net", {})

    assert walg_azure_prefix(f"{url}/pg") == "azure://pg"
