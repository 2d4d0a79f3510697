"""Files joined without `---`, of which a command would otherwise read only the last object."""

import pytest

from tests.render.samples import WEB
from tests.support.commands import podgraft

POLICY = """\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: web}
spec:
  rules:
    - name: label
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {web: "yes"}}}}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("command", "first"), [("check", WEB), ("import", POLICY)], ids=["check", "import"])
def test_the_line_that_lacks_it_is_named(command, first, newline):
    def joined(between):
        text = first + between + first.replace("web", "other")
        return podgraft(command, "-", input=text.replace("\n", newline))

    done, line = joined(""), first.count("\n") + 1
    assert (done.returncode, done.stdout) == (2, "")
    assert f"<stdin>:{line}:1: another object starts here" in done.stderr
    assert joined("---\n").returncode == 0


def test_one_repeated_key_is_not_taken_for_a_second_object():
    assert podgraft("check", "-", input="apiVersion: apps/v1\nkind: Deployment\n" + WEB).returncode == 0
