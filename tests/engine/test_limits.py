"""What is past a limit is refused by name, and the search for refused grafts takes few attempts."""

import pytest
from msgspec import structs

from podgraft import GraftError, Target, plan
from podgraft.engine.attempts import refusals
from podgraft.engine.graft.model import Fragment
from podgraft.engine.limits import MAX_VALUES
from tests.engine.builders import app_graft, codes, env_graft, graft, planned, pod, pod_graft, variables


def many(count, value="x"):
    return [{"name": f"V{n}", "value": value} for n in range(count)]


def inheriting(sidecars, name="big"):
    added = [{"name": f"s{n}", "image": "s:1", "inherit": {"env": True}} for n in range(sidecars)]
    return graft({"sidecars": added, "priority": 9}, name)


def refused_names(result):
    return sorted(each.name for each in result.refused)


@pytest.fixture
def attempts(monkeypatch):
    """The number of grafts in each attempt."""
    sizes, attempt = [], refusals.attempt
    monkeypatch.setattr(refusals, "attempt", lambda *args: sizes.append(len(args[2])) or attempt(*args))
    return sizes


def test_a_huge_graft_is_refused_when_it_is_read():
    env_graft(A="x" * 250_000)
    with pytest.raises(GraftError, match=r"293 KiB as JSON, and the limit is 256 KiB"):
        env_graft(A="x" * 299_900)


@pytest.mark.parametrize("env", [many(500), many(1, "x" * 100_000)], ids=["many values", "a long value"])
def test_inheriting_too_much_refuses_that_graft_alone(env):
    result = planned([inheriting(50), env_graft("small", A="1")], pod({"env": env}))
    assert (refused_names(result), codes(result)) == (["big"], ["error over-limit"])
    assert variables(result.result)[-1] == "A=1"


def test_a_namespace_cannot_use_up_what_cluster_grafts_may_set():
    crowd = pod(spec={"containers": [{"name": f"c{n}", "image": "c:1"} for n in range(100)]})
    count = MAX_VALUES * 6 // 1000
    everywhere = {"containers": [{"name": "*", "env": many(count)}]}
    grafts = [pod_graft(everywhere, name, priority=9) for name in "ab"]
    grafts.append(pod_graft(everywhere, "platform", "ClusterGraft"))
    assert refused_names(plan(grafts, Target(crowd))) == ["b"]


def test_conditions_that_read_a_large_pod_count_towards_the_limit():
    match = {"when": "pod.spec.containers.size() > 0"}
    grafts = [env_graft(f"g{n:02}", spec={"match": match}, **{f"G{n}": "1"}) for n in range(12)]
    result = plan(grafts, Target(pod({"env": many(1, "x" * 1_000_000)})))
    assert (refused_names(result), set(codes(result))) == (["g10", "g11"], {"error over-limit"})


def test_thousands_of_variables_are_inherited_in_order():
    result = planned(inheriting(1), pod({"env": many(5000)})).result
    assert variables(result, "s0") == variables(result)


def test_a_long_chain_of_references_is_put_in_order():
    chain = [{"name": f"V{n}", "value": f"$(V{n + 1})" if n < 2999 else "end"} for n in range(3000)]
    result = planned(app_graft({"env": chain}), pod())
    assert result.result["spec"]["containers"][0]["env"] == chain[::-1]


def test_thousands_of_appended_arguments_arrive_once_and_in_order():
    arguments = [f"--flag-{n}" for n in range(3000)]
    result = planned(app_graft({"appendArgs": arguments}), pod({"args": arguments[:10]}))
    assert result.result["spec"]["containers"][0]["args"] == arguments


@pytest.mark.parametrize(
    "broken",
    [
        lambda n: app_graft({"volumeMounts": [{"name": f"v{n}", "mountPath": f"/v{n}"}]}, f"bad-{n}"),
        lambda n: env_graft(f"bad-{n}", spec={"onConflict": "Fail"}, **{f"V{n}": "other"}),
    ],
    ids=["an invalid result", "a conflict"],
)
def test_each_of_many_refused_grafts_is_tried_only_a_few_times(broken, attempts):
    volume = pod_graft({"volumes": [{"name": "shared", "emptyDir": {}}]}, "volume")
    mount = app_graft({"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}, "mount")
    result = plan([*map(broken, range(100)), volume, mount], Target(pod({"env": many(100)})))
    assert refused_names(result) == sorted(f"bad-{n}" for n in range(100))
    assert [found.grafts for found in result.findings] == [(str(each),) for each in result.refused]
    assert sum(attempts) < 15 * 102


def test_the_weaker_of_two_grafts_that_clash_is_found_among_many(attempts):
    limit = app_graft({"resources": {"limits": {"cpu": "1"}}}, "limit", priority=2)
    request = app_graft({"resources": {"requests": {"cpu": "2"}}}, "request", priority=1)
    others = [env_graft(f"g{n}", **{f"V{n}": "x"}) for n in range(200)]
    assert refused_names(plan([limit, request, *others], Target(pod()))) == ["request"]
    assert len(attempts) < 40


def test_a_search_that_runs_out_of_work_spares_the_cluster_grafts(monkeypatch):
    monkeypatch.setattr(refusals, "MAX_VALUES_TRIED", 30)
    bad = [app_graft({"volumeMounts": [{"name": "v", "mountPath": f"/v{n}"}]}, f"g{n}") for n in range(20)]
    result = plan([*bad, env_graft("platform", "ClusterGraft", A="1")], Target(pod()))
    assert set(codes(result)) == {"error over-limit"}
    assert (len(result.refused), variables(result.result)) == (20, ["A=1"])


def test_a_graft_on_which_planning_raises_is_refused_only_if_the_caller_asks():
    odd = structs.replace(graft({}, "odd"), pod=Fragment("$(podgraft.kind)", lambda _: 1 / 0))
    grafts, failures = [odd, env_graft("sound", A="1")], {}
    result = plan(grafts, Target(pod()), on_failure=failures.__setitem__)
    assert (refused_names(result), variables(result.result)) == (["odd"], ["A=1"])
    assert {which.name: type(error) for which, error in failures.items()} == {"odd": ZeroDivisionError}
    with pytest.raises(ZeroDivisionError):
        plan([structs.replace(odd, placeholders=("kind",))], Target(pod()))
