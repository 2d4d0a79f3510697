"""Checks on the syntax of names, paths and addresses in a pod. Each gives the reason a text is bad, or None.

The most used are cached, because the same few names come with every pod.
"""

import re
from functools import lru_cache

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


@lru_cache(maxsize=1024)
def bad_dns_label(name: str) -> str | None:
    if len(name) <= 63 and re.fullmatch(_DNS_LABEL, name):
        return None
    return f"{name!r} must be at most 63 lower-case letters, digits or '-', with no '-' at either end"


@lru_cache(maxsize=1024)
def bad_subdomain(name: str) -> str | None:
    if len(name) <= 253 and re.fullmatch(_SUBDOMAIN, name):
        return None
    return f"{name!r} must be at most 253 lower-case letters, digits, '-' or '.', as in a host name"


@lru_cache(maxsize=1024)
def bad_key(key: str) -> str | None:
    """For the key of a label, an annotation or a taint."""
    prefix, slash, name = key.rpartition("/")
    if re.fullmatch(_WORD, name) and not (slash and bad_subdomain(prefix)):
        return None
    return f"{key!r} must be an optional domain and '/', then {_WORD_RULE}"


@lru_cache(maxsize=1024)
def bad_label_value(value: str) -> str | None:
    return None if not value or re.fullmatch(_WORD, value) else f"{value!r} must be {_WORD_RULE}"


def bad_env_name(name: str) -> str | None:
    """By the rule of 1.32 and later. Older servers allow only letters, digits, '_', '-' and '.'."""
    if name and name.isascii() and name.isprintable() and "=" not in name:
        return None
    return f"{name!r} must be printable ASCII without '='"


def bad_port_name(name: str) -> str | None:
    if len(name) <= 15 and not bad_dns_label(name) and "--" not in name and re.search("[a-z]", name):
        return None
    return f"{name!r} must be at most 15 lower-case letters, digits or single '-', with at least one letter"


def bad_backstep(path: str) -> str | None:
    return f"{path!r} must be a path without '..'" if ".." in path.split("/") else None


def bad_relative_path(path: str) -> str | None:
    if path.startswith("/") or bad_backstep(path):
        return f"{path!r} must be a relative path without '..'"
    return None


def bad_file_path(path: str) -> str | None:
    """For a file in a volume that the kubelet fills. It keeps names that start with '..' for itself."""
    return bad_relative_path(path) or (
        f"{path!r} must not start with '..'" if path.startswith("..") else None
    )


def bad_ip(text: str) -> str | None:
    """By the rule of 1.36 and later."""
    if _is_ip(text):
        return None
    return f"{text!r} must be an IP address such as 10.0.0.1 or fd00::1, with no port and no leading zeros"


def bad_legacy_ip(text: str) -> str | None:
    """By the rule before 1.36, which allows leading zeros and IPv4 addresses written as IPv6."""
    plain = re.sub("(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text)
    return None if _is_ip(plain, mapped=True) else bad_ip(text)


def _is_ip(text: str, *, mapped: bool = False) -> bool:
    from ipaddress import ip_address

    try:
        address = ip_address(text)
    except ValueError:
        return False
    return "%" not in text and (mapped or not getattr(address, "ipv4_mapped", None))
