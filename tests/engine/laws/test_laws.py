"""The laws, on generated objects and sets of grafts. `planned` itself checks that a second plan is empty."""

import jsonpatch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from podgraft.engine.record.format import RECORD
from podgraft.kube.admission.updates import forbidden_changes
from podgraft.kube.fields.compare import identities, same
from podgraft.kube.fields.shapes import CONTAINER, POD_SPEC
from podgraft.kube.objects import containers, pod_template
from tests.engine import builders
from tests.engine.builders import graft, through_json
from tests.engine.generated import random_graft, random_grafts, random_object, with_foreign_entries
from tests.engine.laws.test_effective import cores

# For each plan made here, whether it had a patch.
PATCHED = []


def law(check):
    """A test that `check` holds for generated cases, and that the plans did something in enough of them."""

    def test():
        changed = []

        @settings(max_examples=150)
        @given(st.randoms(use_true_random=True))
        def cases(random):
            before = len(PATCHED)
            check(random)
            changed.append(any(PATCHED[before:]))

        cases()
        assert sum(changed) > len(changed) / 4

    test.check = check
    return test


def planned(*args, **options):
    result = builders.planned(*args, **options)
    PATCHED.append(bool(result.patch))
    return result


def lists_of(obj):
    template = pod_template(obj)
    holders = {"": (template["spec"], POD_SPEC)} | {
        c["name"]: (c, CONTAINER) for _, c in containers(template)
    }
    return {
        (name, field): identities(entries, shape.child(field))
        for name, (holder, shape) in holders.items()
        for field, entries in holder.items()
        if isinstance(entries, list) and field != "args"
    }


def in_order(value, field=""):
    if isinstance(value, dict):
        return {key: in_order(child, key) for key, child in value.items()}
    if not isinstance(value, list) or field in ("command", "args"):
        return value
    keys = ("mountPath", "name", "containerPort", "key", "effect", "configMapRef", "secretRef")
    return sorted(
        map(in_order, value), key=lambda e: str([e.get(key) for key in keys] if isinstance(e, dict) else e)
    )


def plain_faults(obj):
    """The ways in which generated grafts can break a pod, judged without podgraft's validator."""
    spec = pod_template(obj)["spec"]
    everyone = [*spec["containers"], *spec.get("initContainers", ())]
    volumes = {volume["name"] for volume in spec.get("volumes", ())}
    faults = {"two sources" for volume in spec.get("volumes", ()) if len(volume) != 2}
    faults |= {"one name twice"} if len({c["name"] for c in everyone}) < len(everyone) else set()
    for container in everyone:
        cpu = [container.get("resources", {}).get(part, {}).get("cpu") for part in ("requests", "limits")]
        broken = {
            "no image": not container.get("image"),
            "no volume": any(mount["name"] not in volumes for mount in container.get("volumeMounts", ())),
            "two values": any(v.get("value") and v.get("valueFrom") for v in container.get("env", ())),
            "two handlers": len(
                container.get("livenessProbe", {}).keys() - {"periodSeconds", "timeoutSeconds"}
            )
            > 1,
            "request above limit": None not in cpu and cores(cpu[0]) > cores(cpu[1]),
        }
        faults |= {(container["name"], fault) for fault, found in broken.items() if found}
    return faults


def assert_nothing_moved(before, after):
    new = lists_of(after)
    was, now = ({c["name"]: field for field, c in containers(pod_template(obj))} for obj in (before, after))
    # A plain sidecar that gives way to a native one of its name is another container.
    replaced = {name for name in was if was[name] != now.get(name)}
    for place, old in lists_of(before).items():
        kept = [] if place[0] in replaced else new.get(place, [])
        assert [key for key in old if key in kept] == [key for key in kept if key in old], place


@law
def test_a_second_plan_is_empty_after_another_webhook_has_added_entries(random):
    grafts, live = random_grafts(random), random.random() < 0.5
    first = planned(grafts, random_object(random), recorded=live)
    assert planned(grafts, with_foreign_entries(random, first.result), recorded=live).patch == []


@law
def test_the_order_in_which_grafts_are_given_does_not_matter(random):
    grafts, obj = random_grafts(random), random_object(random)
    assert planned(grafts, obj).patch == planned(grafts[::-1], obj).patch


@law
def test_an_entry_that_is_there_never_moves(random):
    obj, recorded = random_object(random), random.random() < 0.5
    for step in range(3):
        result = planned(random_grafts(random), obj, recorded=recorded).result
        assert_nothing_moved(obj, result)
        obj = with_foreign_entries(random, result) if step == 0 else result


@law
def test_every_operation_changes_something_and_unknown_fields_survive(random):
    obj = random_object(random)
    pod_template(obj)["spec"]["fromTheFuture"] = {"list": [{"b": None}, 0]}
    pod_template(obj)["spec"]["containers"][0]["alsoNew"] = []
    result = planned(random_grafts(random), obj)
    for operation in result.patch:
        after = jsonpatch.apply_patch(obj, [through_json(operation)])
        assert after != obj
        assert operation["op"] != "replace" or not isinstance(operation["value"], dict)
        obj = after
    assert pod_template(obj)["spec"]["fromTheFuture"] == {"list": [{"b": None}, 0]}
    assert builders.container(obj)["alsoNew"] == []


@law
def test_no_plan_adds_a_second_entry_of_one_identity(random):
    obj = random_object(random)
    before = lists_of(obj)
    for place, keys in lists_of(planned(random_grafts(random), obj).result).items():
        assert all(keys.count(key) <= max(1, before.get(place, []).count(key)) for key in keys), place


@law
def test_a_live_pod_or_job_gets_nothing_that_needs_a_new_pod(random):
    obj = random_object(random, random.choice(("Pod", "Job")))
    only = random_graft(random, "g")
    wanted, live = planned(only, obj), planned(only, obj, live=True)
    if forbidden_changes(obj, wanted.result):
        assert live.patch == []
        assert "needs-new-pod" in [finding.code for finding in live.findings]
    else:
        assert pod_template(live.result) == pod_template(wanted.result)


@law
def test_taking_all_grafts_back_in_any_order_gives_the_object_back(random):
    original = obj = random_object(random, random.choice(("Deployment", "CronJob")))
    for _ in range(random.randint(1, 3)):
        obj = planned(random_grafts(random)[random.randint(0, 1) :], obj, live=True).result
    for name in (*random.sample("ghi", 3), "ghi"):
        obj = planned([], obj, live=True, retract=list(name)).result
    assert RECORD not in obj["metadata"].get("annotations", {})
    assert same(pod_template(obj), pod_template(original))


@law
def test_taking_back_leaves_what_others_added(random):
    original = random_object(random, "Deployment")
    obj = with_foreign_entries(random, planned(random_grafts(random), original, live=True).result)
    result = planned([], obj, live=True, retract=list("ghi"))
    assert not result.refused
    old, kept, new = lists_of(original), lists_of(obj), lists_of(result.result)
    for place, keys in new.items():
        assert [key for key in keys if "foreign" not in key.lower()] == old.get(place, []), place
        assert all(key in keys for key in kept.get(place, []) if "foreign" in key.lower())


@law
def test_an_edited_graft_ends_as_if_it_had_been_applied_so(random):
    original = random_object(random, "Deployment")
    old, new = random_graft(random, "g"), random_graft(random, "g")
    new = graft(
        {key: value for key, value in new.raw["spec"].items() if key != "match"}, "g", old.raw["kind"]
    )
    direct = planned(new, original, live=True)
    assume(not direct.refused)
    edited = planned(new, planned(old, original, live=True).result, live=True)
    # An entry that is there never moves, so the order may differ.
    assert same(in_order(pod_template(edited.result)), in_order(pod_template(direct.result)))


@law
def test_a_plan_for_an_unrelated_graft_leaves_the_recorded_ones(random):
    obj = planned(random_grafts(random), random_object(random, "Deployment"), live=True).result
    assert planned(graft({}, "z"), obj, live=True).patch == []


@law
def test_a_refused_graft_leaves_no_trace_and_the_result_is_valid(random):
    grafts, obj = random_grafts(random), random_object(random)
    result = planned(grafts, obj)
    assert plain_faults(result.result) <= plain_faults(obj)
    assert not {claim.graft for claim in result.claims} & set(result.refused)
    assert bool(result.refused) == any(finding.severity == "error" for finding in result.findings)
    if set(result.refused) == set(result.matched):
        assert result.patch == []


@law
def test_an_operators_rewrite_of_unchanged_content_changes_no_template(random):
    grafts, written = random_grafts(random), random_object(random, "Deployment")
    stored = planned(grafts, written, recorded=True).result
    again = planned(grafts, written, recorded=True, previous=stored).result
    assert again == stored
