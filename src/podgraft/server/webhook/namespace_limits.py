"""How much one namespace may store, and may have waiting at the webhook."""

from collections.abc import Collection

from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.validation.size import spec_bytes

MAX_GRAFTS = 1000
MAX_GRAFT_BYTES_IN_ALL = 4 << 20
MAX_WAITING_BYTES = 32 << 20
# Even the smallest review holds a connection and a task.
_LEAST_BYTES = 64 << 10


def why_namespace_is_full(submitted: Graft, stored: Collection[Graft]) -> str | None:
    """Why `submitted` may not join the Grafts of its namespace. An edit that does not grow one always may."""
    sizes = {graft.name: spec_bytes(graft.raw.get("spec")) for graft in stored}
    old, new = sizes.pop(submitted.name, None), spec_bytes(submitted.raw.get("spec"))
    advice = "delete or merge some, or use one ClusterGraft"
    if old is None and len(sizes) >= MAX_GRAFTS:
        return f"the namespace has {len(sizes):,} Grafts, and the limit is {MAX_GRAFTS:,}: {advice}"
    if new > (old or 0) and sum(sizes.values()) + new > MAX_GRAFT_BYTES_IN_ALL:
        return f"the namespace's Grafts would pass {MAX_GRAFT_BYTES_IN_ALL >> 20} MiB, the limit: {advice}"
    return None


class Backlog:
    """The size of the reviews that each namespace has in the webhook right now."""

    def __init__(self) -> None:
        self._bytes: dict[str, int] = {}

    def enter(self, namespace: str, size: int) -> bool:
        """Whether there is room for a review. One that was let in must `leave`."""
        total = self._bytes.get(namespace, 0) + max(size, _LEAST_BYTES)
        if total <= MAX_WAITING_BYTES:
            self._bytes[namespace] = total
        return total <= MAX_WAITING_BYTES

    def leave(self, namespace: str, size: int) -> None:
        if remaining := self._bytes.pop(namespace) - max(size, _LEAST_BYTES):
            self._bytes[namespace] = remaining
