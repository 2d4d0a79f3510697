"""Decisions of the webhook that need no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from podgraft.delivery.graft_index import GraftIndex
from podgraft.engine.graft.model import Fragment
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts
from podgraft.engine.match import MatchInput, matches
from podgraft.kube.fields.patch import apply_patch
from podgraft.server.state.static import View
from podgraft.server.webhook.mutation import mutate
from podgraft.server.webhook.review import AdmissionRequest
from podgraft.server.webhook.validation import validate
from tests.server.harness import env_of, graft, labelled
from tests.support import workloads

RECORD = "podgraft.dev/record"
UNMOUNTABLE = {
    "spec": {"containers": [{"name": "app", "volumeMounts": [{"name": "none", "mountPath": "/x"}]}]}
}


def view_of(*grafts):
    return View([parse_graft(each) if isinstance(each, dict) else each for each in grafts], Facts())


def decide(view, obj, old=None, **options):
    request = AdmissionRequest("u", "UPDATE" if old else "CREATE", "shop", object=obj, old_object=old)
    return mutate(view, request, **options)


def admitted(view, obj, old=None, **options):
    verdict = decide(view, obj, old, **options)
    assert not verdict.refusal
    return apply_patch(obj, verdict.patch)


def pod_of(workload, kind, name):
    owner = {"apiVersion": "batch/v1", "kind": kind, "name": name, "controller": True}
    return workloads.pod() | {
        "metadata": {"ownerReferences": [owner]},
        "spec": workload["spec"]["template"]["spec"],
    }


WORDS = st.sampled_from(["a", "ab", "b"])
GLOBS = st.lists(
    st.sampled_from(["a", "ab", "a*", "*b", "?b", "[ab]", "[!a]b", "*", "a]"]), min_size=1, max_size=2
)
LABELS = st.dictionaries(WORDS, WORDS)
KEYS = WORDS | st.just("kubernetes.io/metadata.name")
REQUIREMENTS = st.fixed_dictionaries(
    {"key": KEYS, "operator": st.sampled_from(["Exists", "DoesNotExist"])}
) | (
    st.fixed_dictionaries(
        {"key": KEYS, "operator": st.sampled_from(["In", "NotIn"]), "values": st.lists(WORDS, min_size=1)}
    )
)
SELECTORS = st.fixed_dictionaries(
    {}, optional={"matchLabels": LABELS, "matchExpressions": st.lists(REQUIREMENTS, max_size=1)}
)
PARTS = st.one_of(
    st.tuples(st.sampled_from(["selector", "namespaceSelector"]), SELECTORS),
    st.tuples(st.sampled_from(["names", "namespaces"]), GLOBS),
    st.tuples(st.just("annotations"), st.dictionaries(WORDS, st.sampled_from(["a", "a*"]), max_size=1)),
    st.tuples(st.just("kinds"), st.just(["Job"])),
)
SUBJECTS = st.builds(
    MatchInput,
    st.sampled_from(["Job", "Pod"]),
    WORDS,
    WORDS,
    LABELS,
    LABELS,
    st.just("linux"),
    st.none() | LABELS,
)


@given(
    st.lists(st.lists(PARTS, max_size=2).map(dict), max_size=8), st.lists(SUBJECTS, min_size=3, max_size=5)
)
def test_the_index_finds_every_graft_that_matches(wishes, subjects):
    grafts = [parse_graft(graft(f"g{n}", kind="ClusterGraft", match=match)) for n, match in enumerate(wishes)]
    index = GraftIndex(grafts)
    for subject in subjects:
        assert {g.name for g in index.matching(subject)} == {g.name for g in grafts if matches(g, subject)}


@pytest.mark.parametrize(
    "match",
    [
        lambda n: labelled(tier="web", app=f"app-{n}"),
        lambda n: {"names": [f"app-{n}-*"], "kinds": ["Pod"]},
        lambda n: {"names": [f"*-{n}-x"]},
        lambda n: {"annotations": {f"note-{n}": "*"}},
        lambda n: {"namespaces": [f"team-{n}"]},
        lambda n: {"namespaceSelector": {"matchLabels": {"team": str(n)}}},
    ],
)
def test_grafts_that_do_not_match_are_not_looked_at(match):
    index = GraftIndex(parse_graft(graft(f"g{n}", kind="ClusterGraft", match=match(n))) for n in range(200))
    subject = MatchInput(
        "Pod", "app-7-x", "team-7", {"tier": "web", "app": "app-7"}, {"note-7": ""}, "linux", {"team": "7"}
    )
    assert [found.name for found in index.candidates(subject)] == ["g7"]


def test_a_graft_that_would_make_another_match_is_refused():
    labelling = graft("first", template={"metadata": {"labels": {"tier": "gold"}}})
    verdict = decide(
        view_of(labelling, graft("second", env={"A": "1"}, match=labelled(tier="gold"))), workloads.pod()
    )
    assert verdict.patch == [] and "make Graft/second start matching" in verdict.warnings[0]


@pytest.mark.parametrize("policy", ["Ignore", "Fail"])
def test_a_graft_on_which_planning_crashes_does_not_stop_the_others(policy):
    crashing = Fragment("$(podgraft.kind)", lambda _: 1 / 0)
    broken = structs.replace(parse_graft(graft("broken", failurePolicy=policy)), pod=crashing)
    verdict = decide(view_of(broken, graft("sound", env={"A": "1"})), workloads.pod())
    if policy == "Fail":
        assert "Graft/broken has failurePolicy: Fail" in verdict.refusal
    else:
        assert env_of(apply_patch(workloads.pod(), verdict.patch)) == {"A": "1"}
        assert "Graft/broken is refused" in verdict.warnings[0]


def test_a_fail_graft_refuses_while_the_namespace_is_unknown_unless_the_api_server_vouches():
    match = {"namespaceSelector": {"matchLabels": {"audited": "yes"}}}
    strict = parse_graft(graft(kind="ClusterGraft", env={"A": "1"}, match=match, failurePolicy="Fail"))
    assert "not known" in decide(view_of(strict), workloads.pod()).refusal
    assert env_of(admitted(view_of(strict), workloads.pod(), sent_for=strict)) == {"A": "1"}


def test_a_fail_graft_that_cannot_apply_refuses_a_new_template_but_not_scaling():
    view = view_of(graft(template=UNMOUNTABLE, target="Workloads", failurePolicy="Fail"))
    assert decide(view, workloads.deployment(hostname="new"), workloads.deployment()).refusal
    assert not decide(view, workloads.deployment(replicas=3), workloads.deployment()).refusal


@pytest.mark.parametrize(
    "attack",
    [
        {"env": {"AUDIT": "off"}},
        {"remove": {"spec": {"containers": [{"name": "*", "env": [{"name": "AUDIT"}]}]}}},
        {"template": {"spec": {"containers": [{"name": "*", "env": [{"name": "AUDIT", "append": "off"}]}]}}},
    ],
    ids=["set", "remove", "append"],
)
@pytest.mark.parametrize("match", [{}, {"kinds": ["CronJob"], "names": ["nightly"]}], ids=["any", "CronJob"])
def test_an_enforced_template_graft_holds_in_a_cron_jobs_pod(attack, match):
    spec = {"env": {"AUDIT": "$(podgraft.workload)"}, "target": "Workloads", "failurePolicy": "Fail"}
    view = view_of(graft("audit", kind="ClusterGraft", match=match, **spec), graft(priority=9, **attack))
    job = workloads.job(containers=[workloads.container(env=[{"name": "AUDIT", "value": "nightly"}])])
    assert env_of(admitted(view, pod_of(job, "Job", "nightly-29412000"))) == {"AUDIT": "nightly"}


def test_a_template_graft_that_is_not_enforced_gives_way_to_a_pod_graft():
    view = view_of(
        graft("base", kind="ClusterGraft", env={"A": "1"}, target="Workloads"), graft(env={"A": "2"})
    )
    assert env_of(admitted(view, pod_of(admitted(view, workloads.job()), "Job", "work"))) == {"A": "2"}


def test_the_new_objects_record_wins_over_the_old_ones():
    old = admitted(view_of(graft("old", env={"OLD": "1"}, target="Workloads")), workloads.deployment())
    view = view_of(graft("new", env={"NEW": "1"}, target="Workloads"))
    new = admitted(view, workloads.deployment())
    assert admitted(view, new, old) == new


def test_deleting_a_damaged_record_cures_it():
    view = view_of(graft(env={"A": "1"}, target="Workloads", failurePolicy="Fail"))
    damaged = workloads.deployment() | {"metadata": {"name": "web", "annotations": {RECORD: "{"}}}
    assert "damaged-record" in decide(view, damaged).refusal
    assert env_of(admitted(view, workloads.deployment(), damaged)) == {"A": "1"}


def test_a_warning_is_one_short_line():
    edit = {"spec": {"containers": [{"name": "absent", "env": [{"name": "A", "value": "1"}]}]}}
    pod = workloads.pod(containers=[workloads.container("x\n" * 500)])
    (warning,) = decide(view_of(graft(template=edit)), pod).warnings
    assert warning.startswith("podgraft: no-match") and warning.isprintable() and len(warning) <= 400


def submit(document, old=None, match_conditions=True):
    view = view_of()
    view.match_conditions = match_conditions
    return validate(
        view, AdmissionRequest("u", "UPDATE" if old else "CREATE", object=document, old_object=old)
    )


def test_a_fail_graft_must_fit_in_the_registration():
    by_name = graft(match={"names": ["web"]}, failurePolicy="Fail")
    assert not submit(by_name).refusal
    assert "match.selector" in submit(by_name, match_conditions=False).refusal
    assert not submit(graft(match=labelled(app="web"), failurePolicy="Fail"), match_conditions=False).refusal


@pytest.mark.parametrize(
    ("kind", "target", "warned"),
    [
        ("CloneSet.apps.kruise.io", "Pods", False),
        ("CloneSet.apps.kruise.io", "Workloads", True),
        ("ScaledJob.keda.sh", "Pods", True),
    ],
)
def test_another_kind_works_only_as_the_direct_controller_of_pods(kind, target, warned):
    warnings = submit(graft(target=target, match={"kinds": [kind]})).warnings
    assert ["wrong-target" in warning and kind in warning for warning in warnings] == [True] * warned


def test_an_invalid_graft_can_still_lose_its_finalizers():
    assert submit(graft(bad=1)).refusal and not submit(graft(bad=1), old=graft(bad=1)).refusal


@pytest.mark.parametrize("spec", [{"restartOnConfigChange": True}, {"match": {"kinds": ["CronJob"]}}])
def test_a_setting_that_needs_the_template_is_warned_of(spec):
    assert "set target: Workloads" in submit(graft(**spec)).warnings[0]
    assert not submit(graft(target="Workloads", **spec)).warnings
