"""`setArgs`, and removing single arguments."""

import pytest

from podgraft import GraftError
from tests.engine.builders import app_graft, codes, container, graft, grafted, planned, workload


def app(args, command=""):
    return workload({field: text.split() for field, text in (("command", command), ("args", args)) if text})


def line(obj):
    return " | ".join(" ".join(container(obj)[f]) for f in ("command", "args") if f in container(obj))


def removing(*arguments, name="g", **more):
    return graft(
        {"remove": {"spec": {"containers": [{"name": "app", "args": list(arguments)}]}}, **more}, name
    )


@pytest.mark.parametrize(
    ("obj", "flag", "expected"),
    [
        (app("--a --n=20 --z"), "--n=50", "--a --n=50 --z"),
        (app("--n 20 file"), "--n=50", "--n 50 file"),
        (app("--n -1"), "--n=-x", "--n=-x"),
        (app("-workers=20"), "--workers=50", "-workers=50"),
        (app("--n=1 --a --n 2"), "--n=50", "--n=50 --a"),
        (app("--a", "app --n=20"), "--n=50", "app --n=50 | --a"),
        (app("", "app serve"), "--n=50", "app serve | --n=50"),
        (app("--nn=1 -- file"), "--n=50", "--nn=1 --n=50 -- file"),
        (app("tini -- app"), "--n=50", "tini -- app --n=50"),
        (app("--debug file"), "--debug=false", "--debug=false file"),
        (app("--debug file"), "--debug=true", "--debug file"),
        (app("--flag file.txt"), "--flag=true", "--flag file.txt"),
        (app("--flag file.txt"), "--flag", "--flag file.txt"),
        (app("--flag=false file.txt"), "--flag=true", "--flag=true file.txt"),
        (app("--flag a --flag b"), "--flag=true", "--flag a b"),
        (app("file.txt", "app --flag"), "--flag=false", "app --flag=false | file.txt"),
        (app("--flag False"), "--flag=true", "--flag False"),
        (app("--flag 0"), "--flag=false", "--flag=false 0"),
        (app("--flag false"), "--flag=false", "--flag=false"),
        (app("--debug=false"), "--debug", "--debug"),
        (app("--tls false file"), "--tls=true", "--tls=true file"),
        (app("--tls false"), "--tls", "--tls=true"),
        (app("--tls true"), "--tls=false", "--tls=false"),
        (app("--tls true --a"), "--tls=true", "--tls true --a"),
    ],
)
def test_a_flag_is_set_where_and_how_it_is_spelt_and_can_be_taken_back(obj, flag, expected):
    assert line(grafted(app_graft({"setArgs": [flag]}), obj)) == expected
    live = grafted(app_graft({"setArgs": [flag]}), obj, live=True)
    assert line(grafted(app_graft({"workingDir": "/"}, "other"), live, live=True)) == expected
    assert grafted([], live, live=True, retract="g")["spec"] == obj["spec"]


@pytest.mark.parametrize(
    ("obj", "named", "expected"),
    [
        (app("--a --n=20 --z"), ["--n=20"], "--a --z"),
        (app("--n 20 --n 30"), ["--n=20"], "--n 30"),
        (app("--n=20 --z"), ["--n", "20"], "--z"),
        (app("--n=20 --z --n"), ["--n"], "--z"),
        (app("--z", "app --n 20"), ["--n=*"], "app | --z"),
        (app("--debug file"), ["--debug=true"], "file"),
        (app("--tls true --z"), ["--tls=true"], "--z"),
        (app("--tls false"), ["--tls=true"], "--tls false"),
        (app("serve", "serve"), ["serve"], "serve"),
    ],
)
def test_one_argument_is_removed(obj, named, expected):
    assert line(grafted(removing(*named), obj)) == expected


def test_a_flag_and_its_value_in_one_text_need_an_equals_sign():
    with pytest.raises(GraftError, match="--flag=value"):
        app_graft({"setArgs": ["--workers 50"]})


@pytest.mark.parametrize("shell", ["bash -o errexit -c", "bash -euo pipefail -O extglob -c", "sh +x -c"])
def test_a_script_is_recognised_behind_the_shell_s_options(shell):
    result = planned(app_graft({"setArgs": ["--n=50"]}), app("app", shell))
    assert (result.patch, codes(result)) == ([], ["warning conflict"])


def test_a_graft_may_remove_a_flag_and_append_it_anew():
    both = removing(
        "--n", template={"spec": {"containers": [{"name": "app", "appendArgs": ["--n=50", "--x"]}]}}
    )
    assert line(grafted(both, app("--n=20 --z"))) == "--z --n=50 --x"


@pytest.mark.parametrize(
    ("edit", "obj"),
    [
        (removing("--n"), app("--n 20")),
        (
            app_graft({"setArgs": ["--n=50"]}),
            workload({"command": ["/bin/sh", "-ec"], "args": ["app --n=2"]}),
        ),
        (app_graft({"setArgs": ["--n=50"]}), app("20", "app --n")),
    ],
)
def test_what_cannot_be_told_is_left_with_a_warning(edit, obj):
    result = planned(edit, obj)
    assert (result.patch, codes(result)) == ([], ["warning conflict"])


def test_replacing_the_image_s_arguments_is_warned_of():
    assert codes(planned(app_graft({"setArgs": ["--n=50"]}), workload())) == ["warning conflict"]


@pytest.mark.parametrize(
    ("policy", "expected", "said"),
    [("Override", "--n=50 --m=1", "note"), ("Keep", "--n=20 --m=1", "note"), ("Fail", "--n=20", "error")],
)
def test_another_value_is_a_conflict(policy, expected, said):
    result = planned(app_graft({"setArgs": ["--n=50", "--m=1"]}, onConflict=policy), app("--n=20"))
    assert (line(result.result), codes(result)) == (expected, [f"{said} conflict"])


def test_between_grafts_each_flag_has_one_winner():
    strong, weak = (
        app_graft({"setArgs": ["--n=1"]}, "z", priority=1),
        app_graft({"setArgs": ["--n=2", "--m=2"]}),
    )
    result = planned([weak, strong, removing("--n", name="r")], app("x"))
    assert (line(result.result), set(codes(result))) == ("x --n=1 --m=2", {"note conflict"})


def test_a_namespace_cannot_undo_an_enforced_flag():
    enforced = app_graft({"setArgs": ["--tls=true"]}, "e", "ClusterGraft", failurePolicy="Fail")
    rivals = [
        app_graft({"setArgs": ["--tls=false"], "args": ["y"]}, priority=9),
        removing("--tls", name="r", priority=9),
    ]
    assert line(grafted([enforced, *rivals], app("x"))) == "y --tls=true"


@pytest.mark.parametrize(
    ("flags", "message"), [(["--n", "5"], "--flag=value"), (["--n=1", "--n=2"], "twice")]
)
def test_mistakes_are_named(flags, message):
    with pytest.raises(GraftError, match=message):
        app_graft({"setArgs": flags})
