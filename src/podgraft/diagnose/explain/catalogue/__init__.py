"""The error messages that `explain` knows, by the program that words them."""

from podgraft.diagnose.explain.catalogue import admission, clients, general, merges, nodes, pods, runtimes

# Where two overlap, the earlier wins. A webhook's denial comes first, since it can quote anything.
WORDINGS = [
    *admission.WORDINGS,
    *pods.WORDINGS,
    *merges.WORDINGS,
    *clients.WORDINGS,
    *runtimes.WORDINGS,
    *nodes.WORDINGS,
]
# These are tried only if nothing else, not even a field error, was found.
LAST_RESORT = general.WORDINGS
