"""Ways of reaching a real API server, and of proving who we are."""

import asyncio
import json
import select
import socket
import socketserver
import sys
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError, UnauthorizedError, UnreachableError
from podgraft.cluster.kubeconfig import load_connection
from podgraft.cluster.resources import NAMESPACES
from podgraft.kube.errors import AccessError, InputError
from tests.cluster.relay import Answer, relay, write_kubeconfig
from tests.support.certificates import self_signed

PLUGIN = """\
import json, os, sys
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with open(sys.argv[1], "a") as calls:
    print(json.dumps(request), file=calls)
print(json.dumps({"apiVersion": request["apiVersion"], "status": json.loads(os.environ["STATUS"])}))
"""


def direct(api):
    return {"server": api.server, "certificate-authority": str(api.ca_file)}


def plugin(tmp_path, status, version="v1", **fields):
    return {
        "apiVersion": f"client.authentication.k8s.io/{version}",
        "command": sys.executable,
        "args": ["-S", "-c", PLUGIN, str(tmp_path / "calls")],
        "env": [{"name": "STATUS", "value": json.dumps(status)}],
        **fields,
    }


def plugin_calls(tmp_path):
    return [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]


def reach(tmp_path, cluster, user, times=1, **options):
    """Read a namespace `times` times at once, and give its name."""
    connection = load_connection(str(write_kubeconfig(tmp_path / "config", cluster, user)), **options)

    async def main():
        async with Client(connection) as client:
            return await asyncio.gather(*(client.get(NAMESPACES, "default") for _ in range(times)))

    return asyncio.run(main())[0]["metadata"]["name"]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_an_exec_plugin_runs_once_and_is_told_the_cluster(api, tmp_path, version):
    user = {"exec": plugin(tmp_path, {"token": api.token}, version, provideClusterInfo=True)}
    assert reach(tmp_path, direct(api), user, times=5) == "default"
    [request] = plugin_calls(tmp_path)
    assert request["apiVersion"].endswith(version)
    assert request["spec"]["cluster"]["server"] == api.server


def test_an_expired_credential_is_fetched_again(api, tmp_path):
    status = {"token": api.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}
    reach(tmp_path, direct(api), {"exec": plugin(tmp_path, status)}, times=2)
    assert len(plugin_calls(tmp_path)) == 2


@pytest.mark.parametrize("source", ["plugin", "files"])
def test_a_client_certificate_is_presented(api, tmp_path, source):
    certificate, key = self_signed(tmp_path, stem="client")
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    files = {"client-certificate": certificate.name, "client-key": key.name}
    with relay(api, tmp_path, client_authority=certificate) as server:
        server.before = lambda seen: seen.headers.update(Authorization=f"Bearer {api.token}")
        user = {"exec": plugin(tmp_path, status)} if source == "plugin" else files
        assert reach(tmp_path, server.cluster, user) == "default"
        with pytest.raises(UnreachableError):
            reach(tmp_path, server.cluster, {})


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (
            {"command": "no-such-login", "installHint": "Install it first."},
            "(?s)cannot run.*Install it first",
        ),
        ({"args": ["-c", "exit(7)"]}, "failed with exit status 7"),
        ({"args": ["-c", "print('hunter2')"]}, "did not print an ExecCredential"),
    ],
)
def test_a_broken_plugin_is_explained_without_its_output(api, tmp_path, fields, complaint):
    with pytest.raises(AccessError, match=complaint) as caught:
        reach(tmp_path, direct(api), {"exec": plugin(tmp_path, {}, **fields)})
    assert "hunter2" not in str(caught.value)


def test_a_plugin_with_an_impossible_variable_is_bad_input(api, tmp_path):
    with pytest.raises(InputError, match="cannot run the credential plugin"):
        reach(tmp_path, direct(api), {"exec": plugin(tmp_path, {}, env=[{"name": "A=", "value": "1"}])})


def test_a_rotated_token_is_picked_up(api, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired\n")
    path = write_kubeconfig(tmp_path / "config", direct(api), {"tokenFile": "token"})

    async def main():
        async with Client(load_connection(str(path))) as client:
            with pytest.raises(UnauthorizedError, match="Log in again"):
                await client.get(NAMESPACES, "default")
            token.write_text(api.token)
            assert await client.get(NAMESPACES, "default")

    asyncio.run(main())


def test_impersonation_takes_the_other_users_rights(api, tmp_path):
    admin = {"token": api.token}
    with pytest.raises(ForbiddenError, match=r'cannot get namespaces default: .*User "zoë"'):
        reach(tmp_path, direct(api), admin, as_user="zoë")
    with pytest.raises(ForbiddenError, match='User "kim"'):
        reach(tmp_path, direct(api), admin | {"as": "kim"})
    assert reach(tmp_path, direct(api), admin, as_user="zoë", as_groups=["system:masters"]) == "default"


def test_the_certificate_is_checked_against_tls_server_name(api, tmp_path):
    user = {"token": api.token}
    with relay(api, tmp_path, name="api.test") as server:
        with pytest.raises(UnreachableError, match="certificate"):
            reach(tmp_path, server.cluster, user)
        assert reach(tmp_path, server.cluster | {"tls-server-name": "api.test"}, user) == "default"
        unchecked = {"server": server.cluster["server"], "insecure-skip-tls-verify": True}
        assert reach(tmp_path, unchecked, user) == "default"


def test_proxy_url_is_used(api, tmp_path):
    asked, address = [], urlsplit(api.server)

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[:2])
            with socket.create_connection((address.hostname, address.port)) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {upstream: self.request, self.request: upstream}
                while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        cluster = direct(api) | {"proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}"}
        assert reach(tmp_path, cluster, {"token": api.token}) == "default"
    assert asked == [[b"CONNECT", address.netloc.encode()]]


@pytest.mark.parametrize("status", [429, 500, 504])
def test_a_busy_server_is_left_alone_as_long_as_it_asks(api, tmp_path, monkeypatch, status):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    with relay(api, tmp_path) as server:
        server.before = lambda _: Answer(status, {"Retry-After": "7"}) if len(server.seen) < 3 else None
        assert reach(tmp_path, server.cluster, {"token": api.token}) == "default"
    assert [pause for pause in pauses if pause] == [7, 7]


def test_a_connection_that_is_reset_as_it_is_made_counts_as_unreachable(tmp_path, monkeypatch):
    async def connect_tcp(*_, **__):
        """What anyio gives on uvloop then: a stream with no socket."""
        return SimpleNamespace(extra=lambda *_: None.getpeername())

    monkeypatch.setattr("anyio.connect_tcp", connect_tcp)
    with pytest.raises(UnreachableError, match="the connection was reset"):
        reach(tmp_path, {"server": "https://127.0.0.1:1"}, {"token": "t"})


def test_after_a_cut_connection_a_read_is_sent_again_and_a_write_is_not(api, tmp_path):
    def hang_up_on_every_other(_):
        if len(server.seen) % 2:
            raise ConnectionResetError

    async def write():
        async with Client(load_connection(str(server.kubeconfig))) as client:
            await client.patch(NAMESPACES, api.namespace, None, {}, dry_run=True)

    with relay(api, tmp_path) as server:
        server.before = hang_up_on_every_other
        assert reach(tmp_path, server.cluster, {"token": api.token}) == "default"
        with pytest.raises(UnreachableError):
            asyncio.run(write())
    assert [seen.method for seen in server.seen] == ["GET", "GET", "PATCH"]


def test_a_login_page_in_the_servers_place_is_named(api, tmp_path):
    with relay(api, tmp_path) as server:
        server.before = lambda _: Answer(200, body=b"<html>Sign in</html>")
        with pytest.raises(UnreachableError, match="not a Kubernetes API server"):
            reach(tmp_path, server.cluster, {"token": api.token})


def test_a_server_that_is_down_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UnreachableError, match=f"cannot reach {server} .*connection refused"):
            reach(tmp_path, {"server": server}, {})
