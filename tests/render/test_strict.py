"""`render --strict`, and params in files."""

import pytest

from tests.render.samples import WEB

HEAD = "apiVersion: podgraft.dev/v1\nkind: Graft\nmetadata: {name: %s}\nspec:\n"
SETS = "  template: {spec: {containers: [{name: '*', env: [{name: A, value: %s}]}]}}\n"
PARAM = HEAD % "p" + "  params: {a: {annotation: a, default: usual}}\n" + SETS % "$(podgraft.params.a)"


@pytest.mark.parametrize(
    "grafts",
    [
        HEAD % "g" + SETS % "a" + "  match: {names: [wbe]}\n",
        HEAD % "g" + SETS % "a" + "---\n" + HEAD % "h" + SETS % "b",
    ],
    ids=["mistyped match", "conflict"],
)
def test_a_warning_fails_and_nothing_is_printed(render, grafts):
    assert render("-g", "g.yaml", g=grafts, stdin=WEB).status == 0
    strict = render("-g", "g.yaml", "--strict", stdin=WEB)
    assert (strict.status, strict.out) == (1, "")


def test_a_file_of_grafts_that_a_glob_left_without_its_flag_is_a_warning(render):
    files = {"g": HEAD % "g" + SETS % "a", "h": HEAD % "h" + SETS % "b", "web": WEB}
    done = render("-g", "g.yaml", "h.yaml", "web.yaml", **files)
    assert done.status == 0 and done.err.startswith("h.yaml:1:1: warning[not-applied] Graft/h")
    assert render("--strict", "-g", "g.yaml", "h.yaml", "web.yaml").status == 1
    # A graft that is applied too, or deployed with an application, is no mistake.
    for paths in (["g.yaml", "web.yaml"], ["."], ["both.yaml"]):
        assert render("-g", "g.yaml", *paths, both=f"{WEB}---\n{files['h']}").err == ""


def test_an_override_by_priority_passes(render):
    grafts = HEAD % "g" + SETS % "a" + "---\n" + HEAD % "h" + SETS % "meant" + "  priority: 1\n"
    done = render("-g", "g.yaml", "--strict", g=grafts, stdin=WEB)
    assert (done.status, "meant" in done.out, "note[conflict]" in done.err) == (0, True, True)


def test_a_namespace_in_the_input_supplies_params_and_its_absence_is_noted_once(render):
    twice = f"{WEB}---\n{WEB}"
    blind = render("-g", "g.yaml", "--strict", "-n", "shop", g=PARAM, stdin=twice)
    assert (blind.status, blind.out.count("usual"), blind.err.count("note[not-checked]")) == (0, 2, 1)
    namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, annotations: {a: ours}}\n"
    seeing = render("-g", "g.yaml", "-n", "shop", stdin=f"{twice}---\n{namespace}")
    assert (seeing.out.count("value: ours"), seeing.err) == (2, "")


def test_a_typo_in_an_expression_gets_its_line(render):
    done = render("-g", "g.yaml", g=HEAD % "g" + "  match:\n    when: has(pod.spec.volums)\n", stdin=WEB)
    assert done.status == 2
    assert "g.yaml:6" in done.err and "did you mean 'volumes'" in done.err
