"""Tells from a container runtime's message why an image cannot be pulled. `why` and `explain` both ask."""

import re

# Why a pull fails: what the text has, the cause, and the remedy.
_PULL_FAILURES = [
    (
        "no match for platform|no matching manifest",
        "it is not built for the node's platform",
        "build it for that",
    ),
    (
        "toomanyrequests|429 Too Many",
        "the registry limits the rate of pulls",
        "add a pull secret, or use a mirror",
    ),
    (
        "x509|HTTP response to HTTPS",
        "the node does not trust the registry's TLS",
        "set the node's runtime up for it",
    ),
    (
        "denied|nauthorized|401 |403 |no basic auth|authentication required|failed to authorize",
        "the registry wants credentials, or has no such repository",
        "correct the name, or give the pod an imagePullSecrets entry for a Secret in its own namespace",
    ),
    ("not found|manifest unknown|NotFound", "the registry has no such tag", "correct the tag, or push it"),
    (
        "dial tcp|no such host|timeout|lookup ",
        "the node cannot reach the registry",
        "check the name, and the node's network",
    ),
]


def why_pull_fails(message: str) -> tuple[str, str] | None:
    """The cause and the remedy, if the message is a known one."""
    said = " ".join(message.split())
    return next(((cause, fix) for pattern, cause, fix in _PULL_FAILURES if re.search(pattern, said)), None)
