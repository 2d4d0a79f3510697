"""The limit on the size of one graft. It is checked first, so that a huge one is refused quickly."""

import math
from typing import Any

import msgspec

from podgraft.engine.graft.validation.rules import GraftError

# As much as `kubectl apply` can keep in its annotation.
MAX_GRAFT_BYTES = 256 << 10

_encode = msgspec.json.Encoder(enc_hook=str).encode


def spec_bytes(spec: Any) -> int:
    """The length of a spec as compact JSON. 0 for what JSON cannot hold, which the validator then names."""
    try:
        return len(_encode(spec))
    except (TypeError, ValueError):
        return 0


def check_size(spec: Any) -> None:
    """Raises GraftError for a spec past the limit."""
    if (size := spec_bytes(spec)) > MAX_GRAFT_BYTES:
        reason = f"it is {math.ceil(size / 1024):,} KiB as JSON, and the limit is {MAX_GRAFT_BYTES >> 10} KiB"
        raise GraftError(("spec",), f"{reason}: move large values into a ConfigMap, or split the graft")
