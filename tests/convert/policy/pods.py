"""Generated pods that run into the grafts beside this file in as many ways as possible."""

import random

_IMAGES = [
    "redis",
    "corp/app:1",
    "quay.io/a/b:latest",
    "reg.io:5000/a",
    "index.docker.io/x:2",
    "mirror.example.com/hub/y:1",
]
_VARIABLES = [
    *(
        {"name": name, "value": "own"}
        for name in ("HOST", "PORT", "MODE", "SERVICE", "URL", "OTHER", "OTHER")
    ),
    *({"name": "NO_PROXY", "value": value} for value in ("", "a, .svc", "a,", "localhost,.svc,.logs")),
    {"name": "NO_PROXY", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}},
    {"name": "NO_PROXY", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k", "optional": True}}},
    {"name": "NO_PROXY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    {"name": "SERVICE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    *(
        {"name": f"USE_{n}", "value": v}
        for n, v in enumerate(("$(URL)", "$(MODE)$(HOST)", "$$(PORT) $(", "$(NO_PROXY)$(PORT)"))
    ),
]
_RESOURCES = [
    {"limits": {"memory": "1Gi", "cpu": "50m"}},
    {"requests": {"memory": "512Mi", "cpu": "2"}},
    {"requests": {"memory": "32Mi"}, "limits": {"memory": "2Gi"}},
    {"requests": {"memory": "300Mi"}, "limits": {"memory": "2Gi"}},
]
_SOURCES = [{"emptyDir": {}}, {"emptyDir": {"medium": "Memory"}}, {"configMap": {"name": "c"}}]
_NON_ROOT, _SECCOMP = {"runAsNonRoot": True}, {"seccompProfile": {"type": "RuntimeDefault"}}
_ANNOTATIONS = {
    "example.com/endpoint": ["collector:4317", '$(SECRET) "x"', "two\nlines"],
    "example.com/memory": ["1Gi", "lots", "1Mi", "1e9", "Mi"],
    "example.com/team": ["data", "not a label", ""],
    "example.com/unit": ["a", "not a label"],
    "example.com/mode": ["gentle", "g", "rough"],
    "kubectl.kubernetes.io/default-container": ["worker", "absent"],
    "podgraft.dev/skip": ["*", "proxy, usual", "other", "shipper"],
}
_SPOT = {"key": "spot", "operator": "Exists"}
_REQUIRED, _PREFERRED = (
    f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred")
)
_BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
_SPREAD = {"maxSkew": 3, "labelSelector": {"matchLabels": {"own": "yes"}}}
_PLACEMENT = {
    "affinity": [
        {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [_SPOT]}, {}, _BY_NAME]}}},
        *(
            {"nodeAffinity": {_PREFERRED: [{"weight": weight, "preference": {"matchExpressions": [_SPOT]}}]}}
            for weight in (50, 10)
        ),
        {"podAntiAffinity": {_REQUIRED: [{"topologyKey": "rack", "labelSelector": {}}]}},
    ],
    "topologySpreadConstraints": [
        [{"topologyKey": key, "whenUnsatisfiable": action, **_SPREAD}]
        for key in ("zone", "rack")
        for action in ("DoNotSchedule", "ScheduleAnyway")
    ],
    "hostAliases": [[{"ip": ip, "hostnames": ["own", "db"]}] for ip in ("10.0.0.1", "10.0.0.2")],
    "readinessGates": [[{"conditionType": f"example.com/{name}"}] for name in ("ready", "own")],
    "hostname": ["own"],
}


def generated_pod(seed, level):
    """It meets the Pod Security level, if one is given."""
    rng = random.Random(seed)
    is_windows = not level and rng.random() < 0.1

    def some(choices, chance=0.5):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}

    volumes = [
        {"name": name, **source}
        for name, source in some({"logs": _SOURCES, "cache": _SOURCES, "data": _SOURCES}, 0.6).items()
    ]
    pod_wide = rng.choice([{}, _NON_ROOT, _SECCOMP, _NON_ROOT | _SECCOMP, _NON_ROOT | _SECCOMP])
    has_device = rng.random() < 0.1 and all(volume["name"] != "logs" for volume in volumes)

    def container(name, long_running=True):
        made = {"name": name, "image": rng.choice(_IMAGES), "env": rng.sample(_VARIABLES, rng.randrange(6))}
        made |= some(
            {
                "resources": _RESOURCES,
                "args": [["own"]],
                "workingDir": ["/own"],
                "imagePullPolicy": ["Always", "IfNotPresent"],
            },
            0.4,
        )
        made |= some(
            {
                "envFrom": [
                    [{"configMapRef": {"name": "shared", "optional": True}, "prefix": p}] for p in ("S_", "")
                ]
            },
            0.2,
        )
        made |= some({"ports": [[{"name": "metrics", "containerPort": port}] for port in (9090, 8080)]}, 0.3)
        if long_running:
            made |= some(
                {
                    "readinessProbe": [
                        {"tcpSocket": {"port": 1}},
                        {"httpGet": {"port": 2}, "periodSeconds": 3},
                    ]
                },
                0.4,
            )
            made |= some(
                {"lifecycle": [{"preStop": {"sleep": {"seconds": seconds}}} for seconds in (5, 20)]}, 0.1
            )
        made["volumeMounts"] = [
            {
                "name": rng.choice(volumes)["name"],
                "mountPath": path,
                **rng.choice([{}, {"subPath": "p"}, {"subPathExpr": "e"}]),
            }
            for path in ("/logs", "/cache", "/in")
            if volumes and rng.random() < 0.3
        ]
        if has_device and name == "web":
            made["volumeDevices"] = [{"name": "logs", "devicePath": "/dev/logs"}]
        if level == "restricted":
            own = {key: value for key, value in (_NON_ROOT | _SECCOMP).items() if key not in pod_wide}
            made["securityContext"] = {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                **own,
            }
        elif not is_windows:
            contexts = [{"privileged": True}] * (not level) + [
                {"capabilities": {"drop": ["KILL"]}},
                {"runAsUser": 7},
            ]
            made |= some({"securityContext": contexts}, 0.3)
        return made

    names = rng.sample(["web", "worker", "mesh", "db"], rng.randint(1, 3)) + ["shipper"] * (
        rng.random() < 0.05
    )
    spec = {
        "containers": [container(name) for name in names],
        "initContainers": [],
        **(
            {"os": {"name": "windows"}}
            if is_windows
            else {"securityContext": pod_wide | some({"supplementalGroups": [[6, 7]]}, 0.2)}
        ),
        **some(_PLACEMENT, 0.4),
    }
    for name in ("setup", "shipper", "tracer"):
        if name not in names and rng.random() < 0.2:
            native = rng.random() < 0.5
            spec["initContainers"].append(
                container(name, native)
                | ({"restartPolicy": "Always"} if native else {})
                | some({"image": ["shipper:2"]})
            )
    spec["volumes"] = volumes + [{"name": "logs", "persistentVolumeClaim": {"claimName": "raw"}}] * has_device
    spec |= some(
        {
            "nodeSelector": [{"pool": "own"}, {"kubernetes.io/os": "windows"}, {"disk": "ssd"}],
            "tolerations": [
                [{"key": "pool", "value": "data", "effect": "NoSchedule"}],
                [{"operator": "Exists"}],
            ],
            "terminationGracePeriodSeconds": [30, 60],
            "schedulerName": ["own"],
            "imagePullSecrets": [[{"name": "registry"}], [{"name": "own"}]],
            "dnsConfig": [{"options": [{"name": "ndots", "value": "5"}]}, {"searches": ["example.com"]}],
        },
        0.25,
    )
    labels = some(
        {"tier": ["web", "web", "db"], "tag": ["3.1", "latest"], "team": ["own", "data"], "owner": ["me"]}
    )
    if "team" not in labels and rng.random() < 0.15:
        term = {
            "topologyKey": "rack",
            "labelSelector": {"matchLabels": {"team": "a"}},
            "matchLabelKeys": ["team"],
        }
        spec["affinity"] = {"podAffinity": {_PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}
    metadata = {
        "name": f"{rng.choice(['web', 'batch'])}-{seed}",
        "labels": labels,
        "annotations": some(_ANNOTATIONS, 0.35),
    }
    if kind := rng.choice([None, "ReplicaSet", "Job"]):
        labels["pod-template-hash"] = "abc"
        version = "batch/v1" if kind == "Job" else "apps/v1"
        metadata["ownerReferences"] = [
            {
                "apiVersion": version,
                "kind": kind,
                "name": f"{metadata['name']}-abc",
                "uid": "1",
                "controller": True,
            }
        ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
