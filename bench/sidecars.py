"""How soon the app starts once its sidecar is ready, in the classic form and in the native one."""

from statistics import median

from bench.figure import Figure, Size
from tests.engine.classic.grafting import NEW, grafted
from tests.engine.classic.journal import journal_on
from tests.support import clusters
from tests.support.workloads import IDLE, container, pod

# The shortest period that Kubernetes allows, which is the native form at its best.
PROBE = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1, "failureThreshold": 120}
NAME = "sidecar ready to app running, classic form"


def measure(size: Size) -> list[Figure]:
    if size is Size.TENFOLD:
        return []
    runs = size.of(7, 3)
    with clusters.shared(clusters.V1_34, pods=True) as kube, journal_on(kube) as journal:

        def delay(mode: str, run: int) -> float:
            name = f"{mode.lower()}-{run}"
            # Spread over the probe's period, so that neither form is lucky each time.
            script = f"sleep {2 + run / runs:.2f}; {journal.tell(name, 'ready')}; touch /tmp/ready; {IDLE}"
            app = container("app", f"{journal.tell(name, 'app')}; {IDLE}")
            sidecar = container("sidecar", script, startupProbe=PROBE)
            kube.create(grafted(pod(name, containers=[app]), sidecar, support=NEW, sidecarMode=mode))
            return journal.time_of(name, "app") - journal.time_of(name, "ready")

        pairs = [(delay("Classic", run), delay("Native", run)) for run in range(runs)]
    classic, native = (median(times) for times in zip(*pairs, strict=True))
    return [Figure(NAME, classic, native, "native form"), Figure(NAME, classic, 0.5, "limit", goal=1)]
