"""`podgraft render` on other projects' kinds."""

TRAINER = """\
apiVersion: example.com/v1
kind: Trainer
metadata: {name: nightly}
spec:
  tasks:
    - name: first  # stays
      template:
        spec:
          containers:
            - name: app
              image: example.com/train:1
"""
GRAFT = """\
apiVersion: podgraft.dev/v1
kind: Graft
metadata: {name: g}
spec:
  match:
    kinds: [Trainer.example.com]
    templates: [{kind: Trainer.example.com, path: "spec.tasks[*].template"}]
  template:
    spec:
      containers: [{name: app, image: "example.com/train:2"}]
"""


def test_a_template_that_is_left_alone_is_noted_and_a_grafts_own_is_not(render):
    done = render("--env", "A=b", stdin=f"{TRAINER}---\n{GRAFT}")
    assert (done.status, done.out) == (0, f"{TRAINER}---\n{GRAFT}")
    assert done.err.count("not-grafted") == 1
    assert "note[not-grafted] Trainer/nightly" in done.err
    assert '{kind: Trainer.example.com, path: "spec.tasks[*].template"}' in done.err


def test_a_named_kind_is_edited_in_its_text(render):
    done = render("-g", "g.yaml", g=GRAFT, stdin=TRAINER)
    assert (done.status, done.out) == (0, TRAINER.replace("train:1", "train:2"))
    assert "not-grafted" not in done.err and "no-match" not in done.err


def test_mistakes_get_their_line(render):
    done = render("-g", "g.yaml", g=GRAFT.replace("[*]", "[0]"), stdin=TRAINER)
    assert done.status == 2 and "g.yaml:7:" in done.err
    done = render("-g", "g.yaml", g=GRAFT, stdin=TRAINER.replace("name: app", "args: []"))
    assert done.status == 2 and "<stdin>:10:" in done.err
