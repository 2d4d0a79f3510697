"""Running `podgraft import`, and applying what it prints."""

import json
from contextlib import redirect_stdout
from io import StringIO

import yaml

from podgraft import Target, parse_graft, plan
from podgraft.cli.main import main
from podgraft.kube.fields.compare import canonical
from podgraft.kube.objects import pod_template


def imported(*arguments):
    """The JSON report, with the exit status."""
    with redirect_stdout(StringIO()) as output:
        status = main(["import", "-o", "json", *map(str, arguments)])
    return {"status": status, **json.loads(output.getvalue() or "{}")}


def grafted(report, obj):
    assert report["status"] == 0, report["findings"]
    grafts = [parse_graft(graft) for graft in report["grafts"]]
    planned = plan(grafts, Target(obj))
    assert not planned.refused, planned.findings
    assert not plan(grafts, Target(planned.result)).patch
    return planned.result


def pod_of(obj):
    """The template without its defaults, and without the order of the lists in which that means nothing."""

    def unordered(value, key=""):
        if isinstance(value, dict):
            return {name: unordered(child, name) for name, child in value.items()}
        if not isinstance(value, list):
            return value
        entries = [unordered(entry) for entry in value]
        is_ordered = key in ("args", "command", "initContainers")
        return entries if is_ordered else sorted(entries, key=lambda e: json.dumps(e, sort_keys=True))

    return unordered(canonical(pod_template(obj)))


def policy(folder, *rules, kind="ClusterPolicy", metadata=None, **spec):
    """A policy's file. Each rule is YAML text, and matches pods unless it says otherwise."""
    pods = {"any": [{"resources": {"kinds": ["Pod"]}}]}
    listed = [{"name": f"r{n}", "match": pods, **yaml.safe_load(rule)} for n, rule in enumerate(rules)]
    document = {"apiVersion": "kyverno.io/v1", "kind": kind, "metadata": {"name": "p", **(metadata or {})}}
    path = folder / "policy.yaml"
    path.write_text(yaml.safe_dump({**document, "spec": {"rules": listed, **spec}}, sort_keys=False))
    return path


WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {old: "1"}}
    spec:
      tolerations: [{key: old, operator: Exists}]
      volumes: [{name: data, emptyDir: {}}]
      initContainers:
        - {name: setup, image: setup:1}
        - {name: proxy, image: proxy:1, restartPolicy: Always}
      containers:
        - name: app
          image: app:1
          args: [--serve]
          env: [{name: A, value: "1"}, {name: B, value: "2"}]
          envFrom: [{secretRef: {name: old}}]
        - {name: logs, image: logs:1}
"""
