"""The errors with which the sidecar's calls fail. A file that the store lacks is a result, not an error."""

from podgraft.kube.errors import PodgraftError


class StoreError(PodgraftError):
    """The store or an engine's program failed. It may work later."""


class DamagedError(PodgraftError):
    """A file is cut off, or does not decode."""


class RefusedError(PodgraftError):
    """The sidecar declines a call, because carrying it out would mix two databases or lose data."""
