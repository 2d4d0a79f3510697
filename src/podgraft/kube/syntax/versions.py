"""Kubernetes versions: reading them as vendors spell them, and the releases that several modules go by."""

import re

from podgraft.kube.errors import InputError

Version = tuple[int, int]

# Stands for a version that is not known: later than every release.
NEWEST: Version = (999, 0)
# The first release that runs native sidecars without a feature gate.
NATIVE_SIDECARS_SINCE: Version = (1, 29)


def parse_version(text: str) -> Version:
    """Major and minor of `1.29`, `v1.27.9-eks-5e0fdde` or `1.28+`."""
    found = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(?:[.+-]\S*)?", text.strip())
    if found is None:
        raise InputError(f"{text!r} is not a Kubernetes version: write it like 1.29 or v1.29.4")
    return int(found[1]), int(found[2])


def format_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
