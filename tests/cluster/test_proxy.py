"""The proxy variables mean what they mean to kubectl. Nothing here opens a connection."""

import pytest

from podgraft.cluster.proxy import proxy_from_environment

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("variables", "server", "proxy"),
    [
        ({"ALL_PROXY": PROXY, "all_proxy": PROXY, "HTTP_PROXY": PROXY}, "https://api.corp.test", None),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "other.test"}, "https://api.corp.test", PROXY),
        ({"https_proxy": "proxy.test:3128"}, "https://api.corp.test", PROXY),
        ({"HTTPS_PROXY": PROXY}, "https://127.0.0.2:6443", None),
        ({"HTTPS_PROXY": PROXY}, "https://[::1]:6443", None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "a.test, corp.test"}, "https://api.corp.test", None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "orp.test,.api.corp.test"}, "https://api.corp.test", PROXY),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "192.0.2.0/24"}, "https://192.0.2.7:6443", None),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "192.0.2.7:6443"}, "https://192.0.2.7:6443", None),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "192.0.2.7:443"}, "https://192.0.2.7:6443", PROXY),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "*"}, "https://api.corp.test", None),
    ],
)
def test_the_proxy_for_a_server(monkeypatch, variables, server, proxy):
    monkeypatch.setattr("os.environ", variables)
    assert proxy_from_environment(server) == proxy
