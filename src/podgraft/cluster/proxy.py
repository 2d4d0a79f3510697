"""Choosing the proxy for an API server from the environment, by the rules that kubectl follows.

The HTTP library has other rules: it obeys `ALL_PROXY`, and takes no address range in `NO_PROXY`. With them,
podgraft would go another way than kubectl from the same shell.
"""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_from_environment(server: str) -> str | None:
    """The proxy's URL, or None to connect directly."""
    url = urlsplit(server)
    proxy = _variable(f"{url.scheme}_proxy")
    if not proxy:
        return None
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exempt = ("localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(","))
    if any(_covers(entry.strip(), host, port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    """`example.com` covers that name and those under it, and `.example.com` only those under it."""
    if entry == "*":
        return True
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]" in entry else entry
    with suppress(ValueError):
        address = ip_address(host)
        return address in ip_network(entry.strip("[]"), strict=False)
    name = entry.removeprefix("*")
    return bool(name) and (host == name or host.endswith(name if name.startswith(".") else f".{name}"))
