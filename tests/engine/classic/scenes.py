"""The pods of the support matrix. They all start at once, and the tests then look at what happened."""

import json

from podgraft.engine.inputs import NativeSidecars
from tests.engine.classic.grafting import graft, grafted, probed
from tests.support.images import BUSYBOX, NO_SHELL
from tests.support.waiting import wait_for
from tests.support.workloads import IDLE, container, deployment, job, pod

SHARED = {"name": "shared", "emptyDir": {}}
MOUNTS = [{"name": "shared", "mountPath": "/shared"}]
# Long enough for a machine that starts thirty pods at once.
PATIENT = {"periodSeconds": 1, "failureThreshold": 300, "timeoutSeconds": 20}
# For pods whose sidecar may be stopped just after it starts. On a busy machine that can be before its shell
# has set a trap, and PID 1 would lose such a signal and stay for the whole grace period.
NOT_PID_1 = {"shareProcessNamespace": True}
HOSTILE = """a b 'c' "d" $(touch /shared/hacked) `touch /shared/hacked`; touch /shared/hacked"""
SERVE = "mkdir -p /tmp/www; echo ok >/tmp/www/index.html; httpd -h /tmp/www -p"

# busybox's one server on a Unix socket is syslogd, which listens wherever /dev/log points.
LINK_SOCKET = "ln -s /shared/socket /dev/log"
SLOW_SOCKET = container(
    "socket",
    f"sleep 3; {LINK_SOCKET}; exec syslogd -n -O /shared/received",
    volumeMounts=MOUNTS,
    startupProbe={"exec": {"command": ["test", "-S", "/shared/socket"]}, **PATIENT},
)


class Stage:
    def __init__(self, kube, journal):
        self.kube = kube
        self.journal = journal
        self.support = probed(kube, namespace=kube.namespace)
        self.native = self.support.native is NativeSidecars.YES

    def start(self, workload, *sidecars):
        return self.kube.create(grafted(workload, *sidecars, support=self.support))

    def pod_of(self, name):
        return wait_for(lambda: self.kube.pods(f"app={name}"), f"a pod of {name}", 400)[0]

    def outcome(self, name, kube=None):
        """`Complete` or `Failed`, once the Job is either."""

        def ended():
            conditions = (kube or self.kube).get("Job", name)["status"].get("conditions", [])
            return {c["type"] for c in conditions if c["status"] == "True"} & {"Complete", "Failed"}

        return wait_for(ended, f"the Job {name} to end", 400).pop()


def status_of(pod, name):
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == name), {})


def ten_pods_need_a_socket(stage):
    use = f"test -S /shared/socket || exit 1; {LINK_SOCKET}; logger hello"
    heard = "until grep -qs hello /shared/received; do sleep 0.2; done"
    app = container("app", f"{use}; {heard}; echo heard; {IDLE}", volumeMounts=MOUNTS)
    stage.kube.create(deployment("socket", 0, containers=[app], volumes=[SHARED]))
    arguments = ["apply", "deploy/socket", "-g", "-", "--helper-image", BUSYBOX, "--no-wait"]
    stage.applied = stage.kube.podgraft(*arguments, input=json.dumps(graft(SLOW_SOCKET)), check=True)
    stage.kube.patch("Deployment", "socket", {"spec": {"replicas": 10}})


def restart_policy_is_dropped(stage):
    tell = stage.journal.tell
    sidecar = {
        **SLOW_SOCKET,
        "command": ["sh", "-c", f"{tell('dropped', 'sidecar')}; {SLOW_SOCKET['command'][2]}"],
    }
    del sidecar["startupProbe"]
    app = container("app", tell("dropped", "app"))
    stage.kube.create(pod("dropped", initContainers=[sidecar], containers=[app], volumes=[SHARED]))


def three_sidecars(stage):
    """Each kind of probe, each passing late. The first sidecar has hooks of its own."""

    def tell(event):
        return stage.journal.tell("order", event)

    def sidecar(name, get_ready, **fields):
        life = f"trap 'sleep 0.5; {tell(f'{name}-stops')}; exit' TERM; sleep 86400 & wait"
        script = f"{tell(f'{name}-starts')}; sleep 1; {tell(f'{name}-ready')}; {get_ready}; {life}"
        return container(name, script, volumeMounts=MOUNTS, **fields)

    first = sidecar(
        "exec",
        'printf %s "$TEXT" >/shared/text',
        env=[{"name": "TEXT", "value": HOSTILE}],
        startupProbe={"exec": {"command": ["grep", "-qxF", "$(TEXT)", "/shared/text"]}, **PATIENT},
        lifecycle={
            "postStart": {"exec": {"command": ["touch", "/shared/post start"]}},
            "preStop": {"exec": {"command": ["sh", "-c", tell("own-pre-stop")]}},
        },
    )
    check = '#!/bin/sh\n[ "$HTTP_X_TEXT" = "$TEXT" ] || echo Status: 403 No; echo X-Checked: yes; echo'
    request = {"port": "web", "path": "/cgi-bin/a b;c", "httpHeaders": [{"name": "X-Text", "value": HOSTILE}]}
    program = "'/tmp/www/cgi-bin/a b;c'"
    second = sidecar(
        "http",
        f'mkdir -p /tmp/www/cgi-bin; echo "$CHECK" >{program}; chmod +x {program}; {SERVE} $IP:8080',
        env=[
            {"name": "TEXT", "value": HOSTILE},
            {"name": "CHECK", "value": check},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ],
        ports=[{"name": "web", "containerPort": 8080}],
        startupProbe={"httpGet": request, **PATIENT},
    )
    third = sidecar(
        "tcp",
        f"{SERVE} 8081",
        ports=[{"name": "plain", "containerPort": 8081}],
        startupProbe={"tcpSocket": {"port": "plain"}, **PATIENT},
    )
    drain = f"sleep 3; wget -qO- 127.0.0.1:8081 && {tell('app-reaches-sidecar')}; {tell('app-stops')}; exit"
    script = f"trap '{drain}' TERM; echo from the app; {tell('app-starts')}; sleep 86400 & wait"
    app = container("app", script, volumeMounts=MOUNTS, securityContext={"runAsUser": 1000})
    workload = pod("order", containers=[app], volumes=[SHARED], terminationGracePeriodSeconds=600)
    stage.start(workload, first, second, third)


def liveness_fails(stage):
    script = f"{stage.journal.tell('liveness', 'starts')}; touch /tmp/alive; {IDLE}"
    alive = {"exec": {"command": ["test", "-e", "/tmp/alive"]}, **PATIENT}
    sidecar = container("sidecar", script, startupProbe=alive, livenessProbe={**alive, "failureThreshold": 1})
    stage.start(pod("liveness", terminationGracePeriodSeconds=3600), sidecar)


def _job(stage, name, app, *sidecars, backoff_limit=0, **spec):
    workload = job(name, containers=[app], volumes=[SHARED], terminationGracePeriodSeconds=600, **spec)
    workload["spec"]["backoffLimit"] = backoff_limit
    # It exits badly when it is told to stop, which must not count.
    told = (
        f"trap '{stage.journal.tell(name, 'sidecar-stops')}; exit 7' TERM; {SERVE} 8080; sleep 86400 & wait"
    )
    sidecars = sidecars or [container("sidecar", told, startupProbe={"tcpSocket": {"port": 8080}, **PATIENT})]
    if name != "cron":
        return stage.start(workload, *sidecars)
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": workload["spec"]}}
    stage.start({**workload, "kind": "CronJob", "spec": spec}, *sidecars)
    return stage.kube.kubectl("create", "job", name, "--from=cronjob/cron")


def jobs(stage):
    def app(name, then, **fields):
        work = f"sleep 1; wget -qO- 127.0.0.1:8080 && {stage.journal.tell(name, 'app-reaches-sidecar')}"
        return container("app", f"{work}; {then}", volumeMounts=MOUNTS, **fields)

    _job(stage, "cron", app("cron", "exit 0"))
    _job(stage, "three", app("three", "exit 3"))
    _job(stage, "host-pid", app("host-pid", "exit 0"), hostPID=True)
    # Nothing inside a container can kill its PID 1. The kubelet turns `$$` into `$`.
    _job(stage, "killed", app("killed", "kill -KILL $$$$"), **NOT_PID_1)
    _job(
        stage,
        "at-once",
        {"name": "app", "image": BUSYBOX, "command": ["true"]},
        container("one"),
        container("two"),
        **NOT_PID_1,
    )
    _job(stage, "cannot-start", {"name": "app", "image": BUSYBOX, "command": ["/no/such/program"]})
    secret = [{"secretRef": {"name": "late"}}]
    _job(
        stage,
        "late",
        app("late", "exit 0", envFrom=secret, image="test.local/absent:1", imagePullPolicy="Never"),
    )
    second_try = "test -e /shared/tried || { touch /shared/tried; exit 1; }"
    _job(stage, "retry", app("retry", second_try), backoff_limit=5, restartPolicy="OnFailure")

    crash_once = (
        f"test -e /shared/crashed || {{ touch /shared/crashed; sleep 1; exit 9; }}; {SERVE} 8080; {IDLE}"
    )
    patient_app = container("app", "until wget -qO- 127.0.0.1:8080; do sleep 0.5; done")
    _job(stage, "crash", patient_app, container("sidecar", crash_once, volumeMounts=MOUNTS), **NOT_PID_1)

    slow_once = f"test -e /shared/slow && {{ {SERVE} 8080; }}; touch /shared/slow; {IDLE}"
    brief = {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 5}
    sidecar = container("sidecar", slow_once, volumeMounts=MOUNTS, startupProbe=brief)
    _job(stage, "slow", patient_app, sidecar, backoff_limit=20, restartPolicy="OnFailure", **NOT_PID_1)

    never = {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 3}
    sidecar = container(
        "sidecar", f"{stage.journal.tell('never-ready', 'sidecar')}; {IDLE}", startupProbe=never
    )
    needs_it = container(
        "app", f"{stage.journal.tell('never-ready', 'app')}; wget -qO- 127.0.0.1:8080 || exit 4"
    )
    _job(stage, "never-ready", needs_it, sidecar, **NOT_PID_1)


def locked_down_job(stage):
    kube = stage.locked_down = stage.kube.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    hard = {f"{kind}.{name}": "8Gi" for kind in ("requests", "limits") for name in ("cpu", "memory")}
    kube.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": {"hard": hard}}
    )
    wait_for(lambda: kube.get("ResourceQuota", "all")["status"].get("used"), "the quota to be counted")

    def locked(name, user, *command, **fields):
        context = {
            "runAsNonRoot": True,
            "runAsUser": user,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        resources = {"limits": {"cpu": "200m", "memory": "64Mi"}}
        fields |= {"securityContext": context, "resources": resources}
        return {"name": name, "image": NO_SHELL, "command": list(command), **fields}

    probe = {"httpGet": {"port": 8080, "path": "/true"}, **PATIENT}
    sidecar = locked("sidecar", 1001, "/app/httpd", "-f", "-p", "8080", "-h", "/app", startupProbe=probe)
    app = locked("app", 1002, "/app/wget", "-qO", "/dev/null", "http://127.0.0.1:8080/true")
    kube.create(grafted(job("locked", containers=[app]), sidecar, support=stage.support))


SCENES = (
    restart_policy_is_dropped,
    three_sidecars,
    liveness_fails,
    jobs,
    locked_down_job,
    ten_pods_need_a_socket,
)
