"""The error messages that `explain` knows, by the program that words them."""

from podgraft.diagnose.explain.catalogue import admission, clients, general, merges, nodes, pods, runtimes

# Where two overlap, the earlier wins. A webhook's denial comes first, since it can quote anything.
KNOWN_ERRORS = [
    *admission.KNOWN_ERRORS,
    *pods.KNOWN_ERRORS,
    *merges.KNOWN_ERRORS,
    *clients.KNOWN_ERRORS,
    *runtimes.KNOWN_ERRORS,
    *nodes.KNOWN_ERRORS,
]
# These are tried only if nothing else, not even a field error, was found.
LAST_RESORT = general.KNOWN_ERRORS
