"""Random workloads and grafts. The pools are small, so that grafts often meet the object and each other."""

import copy

from podgraft import GraftError
from podgraft.kube.objects import containers, pod_template
from tests.engine.builders import graft, pod, through_json, workload
from tests.engine.generated_extras import RandomWithExtras, add_extras

VARIABLES = "ABCDE"
VALUES = ("1", "2", "a,b", "", "$(A)", "x$(B)$(C)", "$$(D)", "$(E)")
VOLUMES = ("data", "logs", "certs")
SOURCES = ({"emptyDir": {}}, {"emptyDir": {"medium": "Memory"}}, {"configMap": {"name": "conf"}})
TOLERATIONS = (
    {"key": "a", "operator": "Exists"},
    {"key": "a", "value": "1", "effect": "NoSchedule"},
    {"key": "a", "operator": "Equal", "value": "1", "effect": "NoSchedule"},
    {"key": "b", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60},
    {"key": "b", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 90},
    {
        "key": "node.kubernetes.io/not-ready",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 9,
    },
)
PROBES = (
    {"tcpSocket": {"port": 80}},
    {"httpGet": {"port": 80}, "periodSeconds": 10},
    {"httpGet": {"port": 81, "path": "/up"}, "periodSeconds": 2},
    {"exec": {"command": ["true"]}},
)
IMAGES = ("app:1", "app", "quay.example/x/y:2")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_POSSIBLE_MISTAKES = ("two is also a sidecar", ":NoSchedule is listed twice", ":NoExecute is listed twice")


def some(random, pool, most=2):
    return copy.deepcopy(random.sample(pool, random.randint(1, most)))


def one(random, pool):
    return copy.deepcopy(random.choice(pool))


def optional(random, odds, **makers):
    return {field: make() for field, make in makers.items() if random.random() < odds}


def _variable(random, name, appends):
    roll = random.random()
    if roll < 0.1:
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    if roll < 0.35 and appends:
        return {"name": name, "append": random.choice(("a", "b,c"))}
    return {"name": name, "value": random.choice([value for value in VALUES if name not in value])}


def _mount(random, path, volumes):
    extra = optional(random, 0.2, readOnly=lambda: random.random() < 0.5, subPath=lambda: "sub")
    return {"name": random.choice(volumes), "mountPath": path, **extra}


def _settings(random, volumes, *, appends=False, probes=True):
    settings = optional(
        random, 0.7, env=lambda: [_variable(random, name, appends) for name in some(random, VARIABLES, 3)]
    )
    settings |= optional(
        random,
        0.15,
        volumeMounts=lambda: [
            _mount(random, path, volumes) for path in some(random, ("/a", "/b")) if volumes
        ],
        envFrom=lambda: some(random, ({"configMapRef": {"name": "conf"}}, {"secretRef": {"name": "keys"}})),
        resources=lambda: {random.choice(("limits", "requests")): {"cpu": one(random, (0.5, "500m", "1"))}},
        args=lambda: some(random, ("-a", "-b", "-c=1")),
        ports=lambda: some(random, ({"containerPort": 80}, {"containerPort": 81, "protocol": "TCP"})),
        imagePullPolicy=lambda: random.choice(("Always", "IfNotPresent")),
        securityContext=lambda: one(random, ({"runAsUser": 7}, {"capabilities": {"drop": ["ALL"]}})),
    )
    return settings | optional(random, 0.15 * probes, livenessProbe=lambda: one(random, PROBES))


def _term(random):
    keys = some(random, ("zone", "disk"))
    return {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}


def _pod_settings(random, terms):
    return optional(
        random,
        0.2,
        tolerations=lambda: some(random, TOLERATIONS),
        nodeSelector=lambda: {"pool": random.choice("xy")},
        affinity=lambda: {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [_term(random) for _ in range(terms)]}}
        },
        serviceAccountName=lambda: random.choice(("one", "two")),
        terminationGracePeriodSeconds=lambda: random.choice((30, 5)),
        imagePullSecrets=lambda: some(random, ({"name": "p"}, {"name": "q"})),
    )


def random_object(random, kind=None, *, native=True):
    volumes = random.sample(VOLUMES, random.randint(0, 2))

    def container(name, **options):
        made = {"name": name, "image": random.choice(IMAGES), **_settings(random, volumes, **options)}
        if made.get("env") and random.random() < 0.1:
            made["env"].append({"name": made["env"][0]["name"], "value": "again"})
        return made

    spec = _pod_settings(random, random.randint(1, 2))
    spec["containers"] = [container(name) for name in ("app", "proxy")[: random.randint(1, 2)]]
    starters = [
        container("setup", probes=False),
        *[{**container("mesh"), "restartPolicy": "Always"}] * native,
    ]
    spec |= optional(random, 0.3, initContainers=lambda: some(random, starters, len(starters)))
    if volumes:
        spec["volumes"] = [{"name": name, **one(random, SOURCES)} for name in volumes]
    kind = kind or random.choice(("Pod", "Deployment", "Deployment", "CronJob"))
    return pod(spec=spec) if kind == "Pod" else workload(spec=spec, kind=kind)


def _edit(random, volumes):
    edit = {
        "name": random.choice(("*", "*", "@app", "app", "proxy", "one")),
        **_settings(random, volumes, appends=True),
    }
    return edit | optional(
        random, 0.1, appendArgs=lambda: some(random, ("-a", "-d")), image=lambda: one(random, IMAGES)
    )


def _added(random, name, volumes, *, sidecar):
    added = {
        "name": name,
        "image": random.choice(IMAGES),
        **_settings(random, volumes, appends=True, probes=sidecar),
    }
    return added | optional(
        random,
        0.3,
        inherit=lambda: dict.fromkeys(some(random, ("env", "envFrom", "volumeMounts"), 3), True),
        position=lambda: one(random, ("first", {"before": "setup"}, {"after": "mesh"}, {"after": "one"})),
    )


def _removal(random):
    inside = (
        {"env": [{"name": random.choice(VARIABLES)}]},
        {"resources": {"limits": {"cpu": True}}},
        {"livenessProbe": True},
        {"volumeMounts": [{"mountPath": "/a"}]},
    )
    choices = (
        {"containers": [{"name": random.choice(("*", "@app")), **one(random, inside)}]},
        {"containers": [{"name": random.choice(("proxy", "mesh", "one"))}]},
        {"tolerations": [{"key": "a", "operator": "Exists"}]},
        {"volumes": [{"name": random.choice(VOLUMES)}]},
        {random.choice(("nodeSelector", "serviceAccountName", "affinity")): True},
    )
    return {"spec": random.choice(choices)}


def random_graft(random, name, *, policies=("Override", "Override", "Override", "Keep", "Fail")):
    volumes = random.sample(VOLUMES, random.randint(0, 2))
    # Now and then a mount has no volume, unless the object or another graft brings it.
    mountable = VOLUMES if random.random() < 0.2 else volumes
    pod_spec = _pod_settings(random, 1)
    pod_spec |= optional(
        random, 0.7, containers=lambda: [_edit(random, mountable) for _ in some(random, "12")]
    )
    if volumes:
        pod_spec["volumes"] = [{"name": volume, **one(random, SOURCES)} for volume in volumes]
    metadata = optional(
        random,
        0.15,
        labels=lambda: {random.choice(("team", "team", "app")): "x"},
        annotations=lambda: {"a/b": name},
    )
    spec = {"template": {"metadata": metadata, "spec": pod_spec}, "onConflict": random.choice(policies)}
    spec |= optional(
        random,
        0.25,
        sidecars=lambda: [_added(random, n, mountable, sidecar=True) for n in some(random, ("one", "two"))],
        remove=lambda: _removal(random),
        priority=lambda: random.randint(-1, 1),
    )
    spec |= optional(
        random,
        0.1,
        initContainers=lambda: [
            _added(random, random.choice(("prep", "prep", "two")), mountable, sidecar=False)
        ],
        images=lambda: [{"from": random.choice(("docker.io/", "quay.example/")), "to": f"{name}.example/"}],
        match=lambda: {"selector": {"matchLabels": one(random, ({"team": "x"}, {"app": "web"}))}},
        failurePolicy=lambda: "Fail",
    )
    if isinstance(random, RandomWithExtras) and random.random() < 0.7:
        add_extras(random, spec)
    try:
        return graft(spec, name, random.choice(("Graft", "Graft", "ClusterGraft")))
    except GraftError as error:
        # Only the mistakes that these pools can make. Any other refusal is the parser's fault.
        if not error.reason.endswith(_POSSIBLE_MISTAKES):
            raise
        return random_graft(random, name, policies=policies)


def random_grafts(random, **options):
    return [random_graft(random, name, **options) for name in "ghi"[: random.randint(1, 3)]]


def with_foreign_entries(random, obj):
    """As another webhook might: add a variable and a mount to every container, a volume, a toleration."""
    obj = through_json(obj)
    template = pod_template(obj)

    def insert(holder, field, entry):
        holder.setdefault(field, []).insert(random.randint(0, len(holder.get(field, []))), entry)

    for _, container in containers(template):
        insert(container, "env", {"name": "FOREIGN", "value": "1"})
        insert(container, "volumeMounts", {"name": "foreign", "mountPath": "/foreign"})
    insert(template["spec"], "volumes", {"name": "foreign", "emptyDir": {}})
    insert(template["spec"], "tolerations", {"key": "foreign", "operator": "Exists"})
    return obj
