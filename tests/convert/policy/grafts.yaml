# Exported together, and compared with plan on a real API server.
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: proxy}
spec:
  match:
    exclude: {names: ["batch-[0-4]*"]}
  template:
    metadata:
      annotations: {example.com/note: "\"] + object.x + [\" \\ ' é 😀 \t ? a : b,\n$(podgraft.kind)/$(podgraft.namespace)"}
    spec:
      tolerations:
        - {key: pool, value: data, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
      containers:
        - name: "*"
          except: [mesh]
          env:
            - {name: URL, value: "http://$(HOST):$(PORT)"}
            - {name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: SERVICE, value: $(podgraft.workload)/$(podgraft.container)}
            - {name: NO_PROXY, append: ".svc, localhost"}
        - name: "@app"
          env: [{name: SERVICE, value: main}]
          envFrom: [{configMapRef: {name: shared}, prefix: S_}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: shipper}
spec:
  priority: 5
  match:
    selector: {matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}
  template:
    spec:
      volumes: [{name: logs, emptyDir: {sizeLimit: 1Gi}}]
      containers:
        - name: "*"
          env: [{name: NO_PROXY, append: .logs}]
          volumeMounts: [{name: logs, mountPath: /logs}]
  sidecars:
    - name: shipper
      image: shipper:2
      position: first
      args: [--from=$(podgraft.workload)]
      ports: [{name: metrics, containerPort: 9090}]
      readinessProbe: {httpGet: {port: metrics, path: /ready}}
      volumeMounts: [{name: logs, mountPath: /in, readOnly: true}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, runAsUser: 1000650000}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: tracer}
spec:
  match:
    when: params.tag != "3.1" || "mirror" in namespaceObject.metadata.labels
  params:
    endpoint: {annotation: example.com/endpoint, pattern: ".*"}
    tag: {label: tag, default: "2.0", pattern: "[0-9.]+"}
    memory: {annotation: example.com/memory, default: 128Mi}
    team: {annotation: example.com/team, default: none, pattern: ".*"}
  template:
    metadata: {labels: {team: $(podgraft.params.team)}}
  initContainers:
    - name: tracer
      image: quay.io/tracer:$(podgraft.params.tag)
      env: [{name: TO, value: $(podgraft.params.endpoint)}]
      resources: {requests: {memory: 64Mi}, limits: {memory: $(podgraft.params.memory)}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: usual}
spec:
  match: {kinds: [Deployment, Pod]}
  defaults:
    metadata: {labels: {owner: nobody}}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: "*"
          imagePullPolicy: Never
          env: [{name: PORT, value: "80"}]
          resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: mirror}
spec:
  match: {namespaceSelector: {matchLabels: {mirror: "yes"}}}
  images:
    - {from: docker.io/, to: mirror.example.com/hub/}
    - {from: "*", to: mirror.example.com/all/}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: gentle}
spec:
  onConflict: Keep
  match: {annotations: {example.com/mode: "g*"}, os: linux}
  template:
    spec:
      nodeSelector: {pool: data}
      schedulerName: packer
      imagePullSecrets: [{name: registry}]
      dnsConfig: {options: [{name: ndots, value: "2"}]}
      containers: [{name: "w*", env: [{name: MODE, value: gentle}], workingDir: /work}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: cache}
spec:
  match:
    when: pod.metadata.labels.tier in ["web", 1, null] && workload.kind != "Job" // fails on a pod without the label
  template:
    spec:
      priorityClassName: system-cluster-critical
      containers:
        - name: "@app"
          args: [--cache]
          volumeMounts: [{name: cache, mountPath: /cache, subPath: app}]
          resources: {limits: {memory: 256Mi}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: host-files}
spec:
  match: {names: ["web-1*", "batch-*"]}
  template:
    spec:
      volumes: [{name: host, hostPath: {path: /var/log}}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: placed}
spec:
  match: {exclude: {names: ["*0"]}}
  params:
    unit: {annotation: example.com/unit, default: none, pattern: ".*"}
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: zone, operator: In, values: [a, b]}, {key: spot, operator: Exists, values: []}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {tier: db}}}]
      topologySpreadConstraints:
        - {topologyKey: rack, whenUnsatisfiable: DoNotSchedule, maxSkew: 2, labelSelector: {matchLabels: {app: $(podgraft.workload), unit: $(podgraft.params.unit)}}}
      hostAliases: [{ip: 10.0.0.1, hostnames: [db, cache]}]
      readinessGates: [{conditionType: example.com/ready}]
      dnsPolicy: Default
      subdomain: all
      volumes:
        - name: token
          projected: {sources: [{serviceAccountToken: {path: token, audience: vault}}]}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: spread}
spec:
  params:
    group: {annotation: example.com/team, pattern: ".*", from: [Pod]}
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
  defaults:
    spec:
      hostname: host
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: new, operator: Exists}]}}
      topologySpreadConstraints:
        - {topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, maxSkew: 1, labelSelector: {matchLabels: {group: $(podgraft.params.group)}}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: hardened}
spec:
  template:
    spec:
      securityContext: {fsGroup: 2000, supplementalGroups: [5, 6]}
      containers:
        - name: "w*"
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [NET_RAW]}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: root}
spec:
  match: {names: ["web-*"]}
  template:
    spec:
      securityContext: {runAsUser: 0}
      containers: [{name: db, securityContext: {capabilities: {add: [SYS_NICE]}}}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: grace-cap}
spec:
  match:
    kinds: [Job]
    when: pod.spec.terminationGracePeriodSeconds > 45
  template:
    spec: {terminationGracePeriodSeconds: 15}
