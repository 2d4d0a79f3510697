"""Setting a scene with kubectl, and asking `why` about it."""

import io
import json
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import yaml

from podgraft.cli.main import main
from tests.support import clusters
from tests.support.waiting import wait_for
from tests.support.workloads import container


class Reply(NamedTuple):
    status: int
    findings: list[dict]

    @property
    def problems(self):
        return [finding["code"] for finding in self.findings if finding["severity"] != "note"]

    @property
    def notes(self):
        return [finding["code"] for finding in self.findings if finding["severity"] == "note"]

    def __getitem__(self, code):
        return next(finding for finding in self.findings if finding["code"] == code)


def output(kube, *args):
    """The exit status and all that is printed. In this process, which spares Python's start."""
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(printed), redirect_stderr(io.StringIO()) as errors:
        status = main(["why", "--kubeconfig", str(kube.kubeconfig), *map(str, args)])
    printed.seek(0)
    return status, printed.read() if status < 2 else errors.getvalue()


def why(kube, *args):
    status, text = output(kube, *args, "-o", "json")
    assert status < 2, text
    return Reply(status, json.loads(text)["findings"])


def cause(kube, code, *args):
    """The finding, once `why` reports it as the one and only problem."""

    def found():
        reply = why(kube, *args)
        assert (reply.status, reply.problems) == (1, [code]), reply
        return reply[code]

    return wait_for(found, f"why to name {code}")


def ladder(kube, *args):
    """Each rung's mark and text, by its name."""
    rungs = {}
    for line in output(kube, *args)[1].split("\n\n")[1].splitlines():
        if name := line[4:18].strip():
            rungs[name] = f"{line[2]} {line[18:]}"
        else:
            rungs[next(reversed(rungs))] += f"; {line[18:]}"
    return rungs


def follow(kube, finding):
    """Run the command in a finding's fix, as a user would paste it."""
    line = finding["fix"].splitlines()[0]
    kube.run(
        ["sh", "-c", line[min(line.index(name) for name in ("kubectl ", "podgraft ") if name in line) :]]
    )


def mended(kube, *args):
    def is_sound():
        status, text = output(kube, *args)
        assert status == 0 and text.endswith("No fault found.\n"), text
        return True

    wait_for(is_sound, "why to find no fault")


def apply(kube, *objects, flags=(), check=True):
    return kube.kubectl("apply", *flags, "-f", "-", input=yaml.safe_dump_all(objects), check=check)


def save(folder, *objects):
    path = folder / "app.yaml"
    path.write_text(yaml.safe_dump_all(objects, sort_keys=False))
    return path


@contextmanager
def stage(*objects):
    """A namespace with all of a module's objects applied at once, so that their pods start side by side."""
    with clusters.shared(pods=True) as kube:
        if objects:
            apply(kube, *objects)
        yield kube


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def app(**fields):
    """Keywords for a workload whose one container has these fields."""
    return {"containers": [container(**fields)]}


def with_spec(workload, **fields):
    return {**workload, "spec": workload["spec"] | fields}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def secret(name, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def taken_from(kind, name, key, variable=None, **more):
    return {"name": variable or key, "valueFrom": {f"{kind}KeyRef": {"name": name, "key": key, **more}}}


def next_second():
    """Kubernetes keeps times in whole seconds, so an order of events shows only across one."""
    began = int(time.time())
    wait_for(lambda: int(time.time()) > began)
