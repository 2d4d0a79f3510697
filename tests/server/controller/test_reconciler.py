"""One look at a workload while the API server is away."""

import asyncio
from types import SimpleNamespace

from podgraft.cluster.errors import UnreachableError
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.state import Delivery
from podgraft.delivery.turns import Work
from podgraft.engine.graft.model import Source
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.server.controller.decision import GraftsNow
from podgraft.server.controller.gate import Gate
from podgraft.server.controller.reconciler import Reconciler
from podgraft.server.controller.snapshots import snapshot_of_workload
from podgraft.server.state.static import View
from tests.server.harness import graft
from tests.support import workloads


class CaughtUp(View):
    source = Source.CONTROLLER

    def knows(self, namespace):
        return True


async def unreachable(*args, **kwargs):
    raise UnreachableError("no answer")


async def ignore(*args):
    pass


def test_a_workload_whose_helm_release_cannot_be_read_still_needs_the_new_revision():
    """Left out, it would count as having the revision, which would then be good without a trial."""
    old, new = (
        parse_graft(graft(namespace="shop", env={name: "1"}, target="Workloads"), source=Source.CONTROLLER)
        for name in "AB"
    )
    web = workloads.deployment(containers=[workloads.container(env=[{"name": "A", "value": "own"}])])
    web["metadata"] |= {"namespace": "shop", "annotations": {"meta.helm.sh/release-name": "shop"}}
    web = plan([old], Target(web, live=True)).result
    view = CaughtUp([new], Facts())
    grafts = GraftsNow(view.catalog, {("shop", "g"): Gate(None, Delivery(), 3)}, ())
    reconciler = Reconciler(
        SimpleNamespace(list=unreachable), view, lambda: grafts, SimpleNamespace(tell=ignore)
    )
    key = ObjectKey("Deployment", "shop", "web")
    report = asyncio.run(reconciler.reconcile(key, snapshot_of_workload(web)))
    assert isinstance(report.error, UnreachableError)
    assert report.needs["shop", "g"].work is Work.DELIVER and not report.current
