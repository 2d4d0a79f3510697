"""A real API server runs the exported policy, and its pods must be those of `plan`.

PODGRAFT_TEST_EXPORT_PODS sets how many pods are compared.
"""

import os
from collections import Counter
from pathlib import Path

import pytest

from podgraft.manifests.grafts import read_grafts
from tests.convert.policy.pods import generated_pod
from tests.convert.policy.sites import ENFORCE, Site, graft_file, install, plain_pod, setting

PODS = int(os.environ.get("PODGRAFT_TEST_EXPORT_PODS", "100"))
# For each file, the grafts that some pod must not fit.
UNFIT = {
    "grafts.yaml": {"shipper", "tracer", "cache", "host-files", "hardened", "root", "placed"},
    "rival_grafts.yaml": {"non-root", "unconfined", "may-be-root"},
}


@pytest.mark.parametrize("file", UNFIT)
def test_generated_pods_come_out_of_the_policy_as_they_come_out_of_plan(kube, file):
    path = Path(__file__).with_name(file)
    sites = [
        Site(kube, {}),
        Site(kube, {"mirror": "yes", "tag": "4"}, {"example.com/endpoint": "from-namespace"}),
        Site(kube, {ENFORCE: "baseline", "mirror": "yes"}),
        Site(kube, {ENFORCE: "restricted"}),
        Site(kube, {ENFORCE: "restricted", f"{ENFORCE}-version": "v1.18"}),
    ]
    # Its requests are lowered with a limit, where the pod's own are not.
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "400Mi"}}]}
    sites[0].kube.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}
    )
    install(kube, path, sites, "--assume=limits-met", "--assume=not-in-env-from")
    grafts, applied, refused, wrong = read_grafts([str(path)]), Counter(), Counter(), {}
    for seed in range(PODS):
        site = sites[seed % len(sites)]
        planned, changes = site.compare(grafts, generated_pod(seed, site.level))
        applied.update({claim.graft.name for claim in planned.claims})
        refused.update(graft.name for graft in planned.refused)
        if changes:
            wrong[seed] = changes
            print(f"pod {seed}: {changes}; plan refused {planned.refused}")
    print(f"{PODS} pods: applied {dict(applied)}, refused {dict(refused)}")
    assert not wrong
    assert set(applied) == {graft.name for graft in grafts}
    assert set(refused) >= UNFIT[file]


@pytest.mark.parametrize("on_conflict", ["Override", "Keep"])
def test_20_containers_of_100_variables_stay_inside_the_cost_limit(kube, tmp_path, on_conflict):
    # Many new variables refer to the last one, which must move ahead of them.
    env = [{"name": f"SETTING_{n}", "value": "$(NO_PROXY)" if n > 124 else "new"} for n in range(50, 149)]
    env.append({"name": "NO_PROXY", "append": ".svc"})
    path = graft_file(tmp_path, large={"onConflict": on_conflict, "template": setting(*env)})
    site = Site(kube, {})
    install(kube, path, [site], strict=True)
    own = [
        {"name": f"SETTING_{n}", "value": f"$(SETTING_{n + 120})" if n < 10 else "own"} for n in range(100)
    ]
    container = {"image": "app:1", "env": own, "envFrom": [{"configMapRef": {"name": "c"}, "prefix": "C_"}]}
    pod = plain_pod() | {"spec": {"containers": [{"name": f"c{n}", **container} for n in range(20)]}}
    planned, changes = site.compare(read_grafts([str(path)]), pod)
    assert len(planned.result["spec"]["containers"][19]["env"]) == 150
    assert not changes
