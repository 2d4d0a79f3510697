"""`check --against`, with the API server's dry run as the judge."""

import json
from collections import Counter
from random import Random

import pytest

from podgraft.kube.syntax.versions import parse_version
from tests.diagnose.check import edits
from tests.diagnose.check.helpers import spots
from tests.support.clusters import V1_25, V1_34
from tests.support.commands import podgraft
from tests.support.kube import ApiError
from tests.support.workloads import container, job, pod

both_versions = pytest.mark.parametrize("api", [V1_25, V1_34], indirect=True, ids=str)


def predicted(api, old, new):
    found = spots(new, parse_version(api.version), against=old)
    return [spot.finding for spot in found if spot.finding.code == "forbidden-update"]


@both_versions
@pytest.mark.parametrize(("kind", "total"), [("Pod", 1000), ("Job", 400)])
def test_it_agrees_with_dry_runs_of_edited_live_objects(api, kind, total):
    gates, chance = api.version == V1_34.version, Random(kind)
    live = [api.create(obj) for obj in (edits.pods(gates) if kind == "Pod" else edits.jobs())]
    seen, verdicts, disagreements = set(), Counter(), []
    while len(seen) < total:
        old = chance.choice(live)
        new, done = edits.edited(old, chance, gates)
        if (text := json.dumps(new, sort_keys=True)) in seen:
            continue
        seen.add(text)
        try:
            refusal = api.replace(new, dry_run=True) and ""
        except ApiError as error:
            assert error.status == 422, (done, error)
            refusal = error.message
        verdicts[bool(refusal)] += 1
        if bool(findings := predicted(api, old, new)) != bool(refusal):
            disagreements.append(f"{old['metadata']['name']} {done}: {refusal[:150] or findings[0].path}")
    assert not disagreements, "\n".join(disagreements)
    assert min(verdicts[True], verdicts[False]) > total / 8


@both_versions
def test_it_agrees_with_kubectl_apply_of_edited_files(api):
    """The old version is once the file, and once the live object."""
    gates, chance = api.version == V1_34.version, Random(2)
    bases = [*edits.pods(gates), *edits.jobs()]
    files = [json.loads(json.dumps(bases[number % len(bases)])) for number in range(160)]
    for number, file in enumerate(files):
        file["metadata"]["name"] += f"-{number}"
    changed = [edits.edited(file, chance, gates) for file in files]

    def apply(objects, *flags):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        # Going through the OpenAPI document for each object would take most of the time.
        flags += ("--openapi-patch=false", "--validate=false")
        done = api.kubectl("apply", "-f", "-", "-o", "name", *flags, input=items, check=False)
        return {line.partition("/")[2] for line in done.stdout.split()}

    assert len(apply(files)) == len(files)
    taken = apply([new for new, _ in changed], "--dry-run=server")
    disagreements = []
    for file, (new, done) in zip(files, changed, strict=True):
        name = file["metadata"]["name"]
        for source, old in (("file", file), ("live", api.get(file["kind"], name))):
            if bool(findings := predicted(api, old, new)) == (name in taken):
                disagreements.append(f"{name} {source} {done}: {findings[0].path if findings else 'refused'}")
    assert not disagreements, "\n".join(disagreements)
    assert 20 < len(taken) < 140


def test_the_command_names_the_line_and_each_objects_fate(tmp_path):
    old = [job("same"), job("changed"), pod()]
    new = [job("same"), job("changed", containers=[container(script="false")]), job("new")]
    new.append(pod(containers=[container(image="busybox:2")]))
    (tmp_path / "new.json").write_text(text := json.dumps({"kind": "List", "items": new}, indent=1))
    done = podgraft(
        "check", "-o", "json", "--against", "-", "new.json", cwd=tmp_path, input="".join(map(json.dumps, old))
    )
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert {result["object"]: result["action"] for result in report["results"]} == {
        "Job/same": "unchanged",
        "Job/changed": "refused",
        "Pod/web": "changed",
    }
    (finding,) = report["findings"]
    assert (finding["code"], finding["path"]) == ("forbidden-update", "spec.containers[app].command")
    assert '"command"' in text.splitlines()[finding["line"] - 1]
