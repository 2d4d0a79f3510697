"""The TLS settings of a connection to the API server, from a kubeconfig's certificates."""

import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from podgraft.cluster.credentials import authority_of
from podgraft.cluster.kubeconfig import Cluster
from podgraft.kube.errors import InputError


class _AllRecords(ssl.SSLObject):
    """Reads all the TLS records that have arrived, where the ssl module reads one.

    A watch sends two or more for each pod, and a read costs the HTTP library more than decoding the pod does.
    """

    def read(self, size: int = 1024, buffer: Any = None) -> bytes:
        if buffer is not None:
            return super().read(size, buffer)
        records = [super().read(size)]
        with suppress(ssl.SSLWantReadError):
            while records[-1] and (size := size - len(records[-1])):
                records.append(super().read(size))
        return b"".join(records)


def tls_context(cluster: Cluster, certificate: bytes) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses the CA certificates of many real clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslobject_class = _AllRecords
    try:
        if authority := authority_of(cluster):
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        elif cluster.insecure_skip_tls_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        else:
            context.load_default_certs()
        if certificate:
            # The ssl module reads keys only from files. The folder is ours alone, and goes at once.
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "client.pem")
                path.write_bytes(certificate)
                context.load_cert_chain(path, password="")
    except (OSError, ValueError) as error:
        raise InputError(f"a certificate or key in the kubeconfig cannot be used: {error}") from None
    return context
