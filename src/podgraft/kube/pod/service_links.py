"""Works out the variables that the kubelet gives a container for each Service of its namespace."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podgraft.kube.objects import Obj, dig


class ServiceLink(NamedTuple):
    """One variable that stands for a Service."""

    service: Obj
    value: str
    # Whether it is `NAME_PORT`, which sounds like a number and holds a URL.
    is_url_port: bool = False


def wants_links(template: Obj) -> bool:
    return dig(template, "spec", "enableServiceLinks") is not False


def service_links(services: Iterable[Obj]) -> dict[str, ServiceLink]:
    """By the variable's name. For a Service in a file, the address is spelt `IP`."""
    return {name: link for service in services for name, link in _links(service)}


def _as_variable(name: object) -> str:
    return str(name).upper().replace("-", "_")


def _links(service: Obj) -> Iterator[tuple[str, ServiceLink]]:
    address, listed = dig(service, "spec", "clusterIP") or "IP", dig(service, "spec", "ports")
    ports = [port for port in listed if isinstance(port, dict)] if isinstance(listed, list) else []
    if address == "None" or dig(service, "spec", "type") == "ExternalName" or not ports:
        return
    prefix = _as_variable(dig(service, "metadata", "name"))
    host = f"[{address}]" if ":" in str(address) else address
    yield f"{prefix}_SERVICE_HOST", ServiceLink(service, address)
    yield f"{prefix}_SERVICE_PORT", ServiceLink(service, str(ports[0].get("port")))
    for port in ports:
        number, protocol = str(port.get("port")), str(port.get("protocol") or "TCP")
        url, stem = f"{protocol.lower()}://{host}:{number}", f"{prefix}_PORT_{number}_{protocol}"
        if port is ports[0]:
            yield f"{prefix}_PORT", ServiceLink(service, url, is_url_port=True)
        if port.get("name"):
            yield f"{prefix}_SERVICE_PORT_{_as_variable(port['name'])}", ServiceLink(service, number)
        for suffix, value in (("", url), ("_PROTO", protocol.lower()), ("_PORT", number), ("_ADDR", address)):
            yield stem + suffix, ServiceLink(service, value)
