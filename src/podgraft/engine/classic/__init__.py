"""The classic form of a sidecar: a regular container that behaves as nearly as it can like a native one.

The rest of the engine knows only the native form. So a plan first *lifts* a template, which turns its classic
sidecars into native ones, and at the end *lowers* them again. The *helper* is a script, `helper.sh`, that
runs in the pod's hooks to start and stop the containers in order.
"""

from podgraft.engine.classic.helper import HELPER_CONTAINERS
from podgraft.engine.classic.lifting import lift
from podgraft.engine.classic.lowering import Lowered, lower
from podgraft.engine.classic.marker import MARKER

__all__ = ["HELPER_CONTAINERS", "MARKER", "Lowered", "lift", "lower"]
