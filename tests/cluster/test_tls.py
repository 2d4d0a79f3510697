"""A read gives all that has arrived, and loses nothing at its limit or at the end. No socket is opened."""

import ssl
from contextlib import suppress

import pytest

from podgraft.cluster.kubeconfig import Cluster
from podgraft.cluster.tls import tls_context
from tests.support.certificates import self_signed


@pytest.fixture
def ends(tmp_path):
    """The server's and the client's, once the server has sent three records."""
    certificate, key = self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = context.wrap_bio(up, down, server_side=True)
    trusting = tls_context(Cluster(certificate_authority=str(certificate)), b"")
    client = trusting.wrap_bio(down, up, server_hostname="127.0.0.1")
    for end in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    for record in (b"one ", b"two ", b"three"):
        server.write(record)
    return server, client


@pytest.mark.parametrize(
    ("size", "reads"),
    [(100, [b"one two three"]), (8, [b"one two ", b"three"]), (6, [b"one tw", b"o thre", b"e"])],
)
def test_a_read_joins_records_up_to_its_size(ends, size, reads):
    _, client = ends
    assert [client.read(size) for _ in reads] == reads
    with pytest.raises(ssl.SSLWantReadError):
        client.read(size)


def test_what_came_with_the_end_of_the_connection_is_read_before_it(ends):
    server, client = ends
    with suppress(ssl.SSLWantReadError):
        server.unwrap()
    assert [client.read(100), client.read(100)] == [b"one two three", b""]
