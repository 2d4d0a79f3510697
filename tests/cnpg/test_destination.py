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
        ("azure://box/pre", ACCOUNT, {}),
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
    ],
)
def test_barman_gets_a_url_in_which_it_finds_the_container(destination, env, expected):
    assert for_engine("barman", destination, env).url == expected


@pytest.mark.parametrize(
    ("engine", "destination", "env", "words"),
    [
        ("wal-g", "azure://box/pre", {}, "needs storageAccount"),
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
        ("barman", "https://acct.blob.core.windows.net", {}, "must be s3://"),
    ],
)
def test_what_would_go_to_another_place_is_refused(engine, destination, env, words):
    with pytest.raises(ValueError, match=words):
        for_engine(engine, destination, env)
