import json
from pathlib import Path

import pytest

from podgraft import GraftId
from podgraft.engine.graft.claims import Source
from podgraft.engine.record.format import RECORD, read_record, recorded_grafts
from podgraft.kube.objects import pod_template
from tests.engine.builders import (
    app_graft,
    codes,
    container,
    env,
    env_graft,
    graft,
    grafted,
    names,
    planned,
    pod_graft,
    spec_of,
    through_json,
    variables,
    workload,
)

SHIPPER = """
  sidecars: [{name: shipper, image: 'shipper:1', volumeMounts: [{name: logs, mountPath: /logs}]}]
  template: {spec: {volumes: [{name: logs, emptyDir: {}}]}}
"""


def applied(obj, *grafts):
    for one in grafts:
        obj = through_json(grafted(one, obj, live=True))
    return obj


def removed(obj, *names):
    return planned([], obj, live=True, retract=names)


def test_the_record_is_one_annotation_on_a_live_workload_and_never_on_its_template():
    live = applied(workload(), env_graft(A="1"))
    assert list(live["metadata"]["annotations"]) == [RECORD]
    assert pod_template(live) == pod_template(grafted(env_graft(A="1"), workload()))
    assert "annotations" not in grafted(env_graft(A="1"), workload())["metadata"]


def test_what_the_object_has_by_itself_is_neither_recorded_nor_removed():
    obj = workload({"env": env(A="1")})
    assert planned(env_graft(A="1"), obj, live=True).patch == []
    assert variables(removed(applied(obj, env_graft(A="1", B="2")), "g").result) == ["A=1"]


def test_an_edited_graft_gives_up_what_it_no_longer_wants_and_restores_the_original():
    live = applied(
        workload({"env": env(A="own")}), env_graft(A="1", B="2"), env_graft("h", H="h"), env_graft(C="3")
    )
    assert variables(live) == ["A=own", "H=h", "C=3"]


def test_a_graft_that_no_longer_matches_is_taken_back():
    live = applied(workload(), env_graft(A="1"), env_graft(spec={"match": {"names": ["db"]}}, A="1"))
    assert (live["spec"], recorded_grafts(live)) == (workload()["spec"], [])


def test_a_namesake_from_another_namespace_takes_nothing_back():
    live = applied(workload(), env_graft(A="1"))
    assert planned(graft({}, namespace="other"), live, live=True).patch == []


def test_a_refused_edit_leaves_the_graft_as_it_was():
    live = applied(workload(), env_graft(A="1"))
    outcome = planned(app_graft("volumeMounts: [{name: nope, mountPath: /m}]"), live, live=True)
    assert (outcome.patch, codes(outcome)) == ([], ["error invalid-result"])


def test_a_field_stays_while_another_graft_wants_it_and_a_loser_takes_over():
    live = applied(workload(), env_graft("a", SAME="1", X="a"), env_graft("b", SAME="1", X="b"))
    assert variables(removed(live, "a").result) == ["SAME=1", "X=b"]


def test_one_grafts_tokens_are_taken_out_of_an_appended_variable():
    grafts = [app_graft({"env": [{"name": "L", "append": name}]}, name) for name in "abc"]
    assert variables(removed(applied(workload({"env": env(L="own")}), *grafts), "b").result) == ["L=own,a,c"]


def test_what_was_removed_comes_back_in_its_place():
    obj = workload({"env": [*env(A="1", X="first", B="2"), *env(X="second")]})
    live = applied(obj, graft("remove: {spec: {containers: [{name: app, env: [{name: X}]}]}}"))
    assert removed(live, "g").result["spec"] == obj["spec"]


def test_a_name_retracts_only_what_the_command_line_applied():
    from_controller = graft(env_graft(B="2").raw["spec"], source=Source.CONTROLLER)
    live = applied(workload(), env_graft(A="1"), from_controller)
    assert variables(removed(live, "g").result) == ["B=2"]
    assert variables(removed(live, GraftId("g", Source.CONTROLLER)).result) == ["A=1"]


def test_what_was_changed_since_is_never_removed():
    live = applied(workload(), env_graft(A="1", B="2"))
    container(live)["env"][0]["value"] = "by hand"
    assert variables(removed(live, "g").result) == ["A=by hand"]
    assert variables(applied(live, env_graft("other", C="3"))) == ["A=by hand", "B=2", "C=3"]


def test_what_the_owner_dropped_is_restored_by_its_graft_and_by_no_other():
    wish = pod_graft("tolerations: [{operator: Exists}]")
    live = applied(workload(), wish)
    del spec_of(live)["tolerations"]
    live = applied(live, env_graft("other", A="1"))
    assert "tolerations" not in spec_of(live)
    assert spec_of(applied(live, wish))["tolerations"] == [{"operator": "Exists"}]


def test_a_sidecar_goes_along_with_what_others_added_to_it():
    live = applied(workload(), graft(SHIPPER))
    container(live, "shipper").update(env=env(FOREIGN="1"), imagePullPolicy="IfNotPresent")
    assert removed(live, "g").result["spec"] == workload()["spec"]


def test_a_sidecar_changed_by_hand_stays_with_its_volume_until_it_is_applied_again():
    live = applied(workload(), graft(SHIPPER))
    container(live, "shipper")["image"] = "shipper:hotfix"
    outcome = removed(live, "g")
    assert (outcome.result["spec"], codes(outcome)) == (live["spec"], ["warning changed-since"] * 2)
    assert removed(applied(live, graft(SHIPPER)), "g").result["spec"] == workload()["spec"]


def test_a_graft_is_not_taken_back_while_another_needs_its_volume():
    live = applied(workload(), graft(SHIPPER), app_graft("volumeMounts: [{name: logs, mountPath: /l}]", "h"))
    outcome = removed(live, "g")
    assert (outcome.patch, codes(outcome), outcome.refused) == ([], ["error invalid-result"], (GraftId("g"),))
    assert removed(live, "g", "h").result["spec"] == workload()["spec"]


def test_an_inherited_mount_goes_with_the_graft_that_brought_it():
    mounting = pod_graft(
        "{volumes: [{name: v, emptyDir: {}}], "
        "containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}]}]}"
    )
    heir = graft("sidecars: [{name: s, image: s, inherit: {volumeMounts: true}}]", "heir")
    assert (
        removed(applied(workload(), mounting, heir), "g").result["spec"] == applied(workload(), heir)["spec"]
    )


def test_a_container_of_ours_that_another_graft_removed_does_not_come_back_as_a_husk():
    live = applied(workload(), graft(SHIPPER))
    container(live, "shipper")["imagePullPolicy"] = "IfNotPresent"
    live = applied(live, graft("remove: {spec: {containers: [{name: shipper}]}}", "a"))
    assert removed(live, "a", "g").result["spec"] == workload()["spec"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        '{"version":2}',
        '{"version":1,"grafts":[],"edits":[[["spec","containers","app"],"set",1,2]],"claims":[]}',
        '{"version":1,"grafts":[],"edits":[[["spec","volumes"],"set","text",null]],"claims":[]}',
        '{"version":1,"grafts":[],"edits":[],"claims":[[["spec"],"set",1,0]]}',
        '{"version":1,"grafts":[],"edits":[[["status"],"set",1,2]],"claims":[]}',
        '{"version":1,"grafts":[],"edits":[[["spec","volumes",["v"]],"removed",7,null]],"claims":[]}',
    ],
)
def test_a_damaged_record_is_reported_and_never_guessed_at(text):
    obj = workload()
    obj["metadata"]["annotations"] = {RECORD: text}
    for outcome in (
        planned(env_graft(A="1"), obj, live=True),
        planned(graft({}), obj, live=True, retract=["h"]),
    ):
        assert (outcome.patch, codes(outcome)) == ([], ["error damaged-record"])


def test_a_record_past_the_size_of_annotations_is_refused():
    outcome = planned(env_graft(A="x" * 140_000), workload(), live=True)
    assert (outcome.patch, codes(outcome)) == ([], ["error invalid-result"])


def test_a_workload_stored_with_format_1_opens_whole():
    stored = json.loads(Path(__file__).with_name("record_v1.json").read_text())
    assert [str(one) for one in recorded_grafts(stored["grafted"])] == ["ClusterGraft/base", "Graft/team"]
    assert planned(graft({}, "other"), stored["grafted"], live=True).patch == []
    assert removed(stored["grafted"], "team").result["spec"] == stored["without team"]
    assert removed(stored["grafted"], "team", "base").result["spec"] == stored["original"]


class TestAtAdmission:
    wish = graft(env_graft(GRAFTED="1").raw["spec"], source=Source.CONTROLLER)

    def test_an_operators_rewrite_keeps_the_place_of_a_grafted_entry(self):
        stored = through_json(grafted(self.wish, workload({"env": env(A="1")}), recorded=True))
        container(stored)["env"] += env(B="2")
        result = grafted(self.wish, workload({"env": env(A="1", B="2")}), live=True, previous=stored)
        assert names(container(result)["env"]) == ["A", "GRAFTED", "B"]
        assert recorded_grafts(result) == [self.wish.id]

    def test_a_lost_record_is_taken_from_the_stored_object(self):
        stored = applied(workload(), env_graft(A="1"))
        result = grafted([], {**stored, "metadata": workload()["metadata"]}, live=True, previous=stored)
        assert result == stored

    def test_the_removal_of_the_last_graft_is_not_undone(self):
        stored = applied(workload(), graft(SHIPPER))
        assert planned([], removed(stored, "g").result, live=True, previous=stored).patch == []

    def test_a_jobs_file_comes_out_as_it_did_at_first_whatever_the_grafts_say_now(self):
        file = workload(kind="Job")
        stored = grafted(self.wish, file, recorded=True)
        edited = graft(env_graft(GRAFTED="2", NEW="1").raw["spec"], source=Source.CONTROLLER)
        for grafts in ([self.wish], [edited], []):
            for update in (file, stored):
                assert grafted(grafts, update, live=True, previous=stored) == stored
        assert planned(edited, file, live=True, previous=file).patch == []


def test_a_workload_stored_with_format_2_opens_whole():
    stored = json.loads(Path(__file__).with_name("record_v2.json").read_text())
    record = read_record(stored["grafted"])
    assert record.marked and record.drifted and record.earlier
    assert removed(stored["grafted"], "g").result["spec"] == stored["original"]


def test_a_record_of_a_later_release_says_to_upgrade():
    obj = workload()
    obj["metadata"]["annotations"] = {RECORD: '{"version":3,"new":1}'}
    [found] = removed(obj, "g").findings
    assert "upgrade" in found.fix and "damaged" not in found.message


def test_a_bug_in_the_engine_is_not_reported_as_a_damaged_record(monkeypatch):
    live = applied(workload(), env_graft(A="1"))
    monkeypatch.setattr("podgraft.engine.attempts.attempt.advise", lambda *_: {}["bug"])
    with pytest.raises(KeyError):
        removed(live, "g")


def test_the_record_alone_survives_a_rollback_of_the_template():
    obj = workload({"env": env(LEVEL="mine")}, kind="StatefulSet")
    first = applied(obj, env_graft(LEVEL="v1"))
    rolled_back = {**applied(first, env_graft(LEVEL="v2")), "spec": first["spec"]}
    assert removed(rolled_back, "g").result["spec"] == obj["spec"]
    assert removed(applied(rolled_back, env_graft(LEVEL="v3")), "g").result["spec"] == obj["spec"]
