apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grafts.podgraft.dev
spec:
  group: podgraft.dev
  scope: Namespaced
  names:
    kind: Graft
    plural: grafts
    singular: graft
    categories:
      - podgraft
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Target
          type: string
          jsonPath: .status.target
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Workloads
          type: integer
          jsonPath: .status.workloads
        - name: Current
          type: integer
          jsonPath: .status.currentPods
        - name: Stale
          type: integer
          jsonPath: .status.stalePods
        - name: State
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Degraded
          type: string
          jsonPath: .status.conditions[?(@.type=="Degraded")].status
          priority: 1
        - name: Pending
          type: integer
          jsonPath: .status.pendingWorkloads
          priority: 1
        - name: Failing
          type: integer
          jsonPath: .status.failingPods
          priority: 1
        - name: Revision
          type: string
          jsonPath: .status.rollout.revision
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Pod settings to add to the workloads of this namespace.
          properties:
            spec:
              type: object
              properties:
                match:
                  description: Which workloads the graft reaches. Every part given must hold; no match means everything.
                  type: object
                  properties:
                    kinds:
                      type: array
                      items:
                        type: string
                        pattern: ^(Pod|PodTemplate|ReplicationController|ReplicaSet|Deployment|StatefulSet|DaemonSet|Job|CronJob|Rollout|[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+)$
                      nullable: true
                    templates:
                      type: array
                      items:
                        type: object
                        properties:
                          kind:
                            type: string
                            pattern: ^(Pod|PodTemplate|ReplicationController|ReplicaSet|Deployment|StatefulSet|DaemonSet|Job|CronJob|Rollout|[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+)$
                            nullable: true
                          path:
                            type: string
                            nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    names:
                      type: array
                      items:
                        type: string
                      nullable: true
                    selector:
                      type: object
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                nullable: true
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                nullable: true
                              values:
                                type: array
                                items:
                                  type: string
                                nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                      nullable: true
                    os:
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    exclude:
                      type: object
                      properties:
                        names:
                          type: array
                          items:
                            type: string
                          nullable: true
                        namespaces:
                          type: array
                          items:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    when:
                      type: string
                      nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                params:
                  description: "Values from an annotation or label of the pod or its namespace: $(podgraft.params.NAME)."
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      annotation:
                        type: string
                        nullable: true
                      label:
                        type: string
                        nullable: true
                      from:
                        type: array
                        items:
                          type: string
                          enum:
                            - Pod
                            - Namespace
                        nullable: true
                      default:
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                      pattern:
                        type: string
                        nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                template:
                  description: Part of a pod template. Entries under containers edit containers and never add one.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                defaults:
                  description: Shaped like template. Sets only what is absent, and never conflicts.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                sidecars:
                  description: Long-running containers to add.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                initContainers:
                  description: One-shot containers to add.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                remove:
                  description: "Shaped like template: list entries by identity, other fields as true."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                images:
                  description: Prefixes of full image names to rewrite, or * for any registry.
                  type: array
                  items:
                    type: object
                    properties:
                      from:
                        type: string
                        nullable: true
                      to:
                        type: string
                        nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                onConflict:
                  description: What to do where the object has another value.
                  type: string
                  enum:
                    - Override
                    - Keep
                    - Fail
                  nullable: true
                priority:
                  description: Between grafts the higher one wins.
                  type: integer
                  nullable: true
                sidecarMode:
                  description: The form of the sidecars. Auto is native where the cluster can run it.
                  type: string
                  enum:
                    - Auto
                    - Native
                    - Classic
                    - Plain
                  nullable: true
                restartOnConfigChange:
                  description: Roll the pods when a ConfigMap or Secret that they use changes.
                  type: boolean
                  nullable: true
                target:
                  description: What the webhook and controller edit.
                  type: string
                  enum:
                    - Pods
                    - Workloads
                    - OnRequest
                  nullable: true
                failurePolicy:
                  description: Fail refuses a pod rather than admit it ungrafted.
                  type: string
                  enum:
                    - Ignore
                    - Fail
                  nullable: true
                rollout:
                  description: Which workloads get a change first, and what happens when one fails with it.
                  type: object
                  properties:
                    canary:
                      x-kubernetes-int-or-string: true
                      nullable: true
                    canarySelector:
                      type: object
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                nullable: true
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                nullable: true
                              values:
                                type: array
                                items:
                                  type: string
                                nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    soak:
                      type: string
                      nullable: true
                    onFailure:
                      type: string
                      enum:
                        - Halt
                        - Rollback
                        - Continue
                      nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                suspend:
                  description: The controller writes nothing, and admission keeps the revision in force.
                  type: boolean
                  nullable: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                target:
                  type: string
                  description: spec.target, or its default.
                conditions:
                  type: array
                  description: "Ready: the graft is valid and in force. Applied: all that it matches has it. Degraded: workloads or pods fail with it. Stalled: its rollout has halted."
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                workloads:
                  type: integer
                  description: How many workloads and lone pods the graft matches.
                matches:
                  type: array
                  description: The first of them, by name.
                  items:
                    type: string
                currentPods:
                  type: integer
                  description: Matching pods that have all that the graft asks for.
                stalePods:
                  type: integer
                  description: Matching pods that lack some of it.
                pendingWorkloads:
                  type: integer
                  description: Workloads that it would still change.
                failingPods:
                  type: integer
                  description: Pods that have it and fail.
                rollout:
                  type: object
                  description: "The controller's notes: the revision, the last good one, and who is rolling."
                  x-kubernetes-preserve-unknown-fields: true
                findings:
                  type: array
                  description: The gravest findings.
                  items:
                    type: object
                    properties:
                      code:
                        type: string
                      severity:
                        type: string
                      object:
                        type: string
                      path:
                        type: string
                      message:
                        type: string
                      fix:
                        type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustergrafts.podgraft.dev
spec:
  group: podgraft.dev
  scope: Cluster
  names:
    kind: ClusterGraft
    plural: clustergrafts
    singular: clustergraft
    categories:
      - podgraft
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Target
          type: string
          jsonPath: .status.target
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Workloads
          type: integer
          jsonPath: .status.workloads
        - name: Current
          type: integer
          jsonPath: .status.currentPods
        - name: Stale
          type: integer
          jsonPath: .status.stalePods
        - name: State
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Degraded
          type: string
          jsonPath: .status.conditions[?(@.type=="Degraded")].status
          priority: 1
        - name: Pending
          type: integer
          jsonPath: .status.pendingWorkloads
          priority: 1
        - name: Failing
          type: integer
          jsonPath: .status.failingPods
          priority: 1
        - name: Revision
          type: string
          jsonPath: .status.rollout.revision
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Pod settings to add to workloads in any namespace.
          properties:
            spec:
              type: object
              properties:
                match:
                  description: Which workloads the graft reaches. Every part given must hold; no match means everything.
                  type: object
                  properties:
                    kinds:
                      type: array
                      items:
                        type: string
                        pattern: ^(Pod|PodTemplate|ReplicationController|ReplicaSet|Deployment|StatefulSet|DaemonSet|Job|CronJob|Rollout|[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+)$
                      nullable: true
                    templates:
                      type: array
                      items:
                        type: object
                        properties:
                          kind:
                            type: string
                            pattern: ^(Pod|PodTemplate|ReplicationController|ReplicaSet|Deployment|StatefulSet|DaemonSet|Job|CronJob|Rollout|[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+)$
                            nullable: true
                          path:
                            type: string
                            nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    names:
                      type: array
                      items:
                        type: string
                      nullable: true
                    selector:
                      type: object
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                nullable: true
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                nullable: true
                              values:
                                type: array
                                items:
                                  type: string
                                nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                      nullable: true
                    os:
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    exclude:
                      type: object
                      properties:
                        names:
                          type: array
                          items:
                            type: string
                          nullable: true
                        namespaces:
                          type: array
                          items:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    when:
                      type: string
                      nullable: true
                    namespaces:
                      type: array
                      items:
                        type: string
                      nullable: true
                    namespaceSelector:
                      type: object
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                nullable: true
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                nullable: true
                              values:
                                type: array
                                items:
                                  type: string
                                nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                params:
                  description: "Values from an annotation or label of the pod or its namespace: $(podgraft.params.NAME)."
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      annotation:
                        type: string
                        nullable: true
                      label:
                        type: string
                        nullable: true
                      from:
                        type: array
                        items:
                          type: string
                          enum:
                            - Pod
                            - Namespace
                        nullable: true
                      default:
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                      pattern:
                        type: string
                        nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                template:
                  description: Part of a pod template. Entries under containers edit containers and never add one.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                defaults:
                  description: Shaped like template. Sets only what is absent, and never conflicts.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                sidecars:
                  description: Long-running containers to add.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                initContainers:
                  description: One-shot containers to add.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                remove:
                  description: "Shaped like template: list entries by identity, other fields as true."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                images:
                  description: Prefixes of full image names to rewrite, or * for any registry.
                  type: array
                  items:
                    type: object
                    properties:
                      from:
                        type: string
                        nullable: true
                      to:
                        type: string
                        nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                onConflict:
                  description: What to do where the object has another value.
                  type: string
                  enum:
                    - Override
                    - Keep
                    - Fail
                  nullable: true
                priority:
                  description: Between grafts the higher one wins.
                  type: integer
                  nullable: true
                sidecarMode:
                  description: The form of the sidecars. Auto is native where the cluster can run it.
                  type: string
                  enum:
                    - Auto
                    - Native
                    - Classic
                    - Plain
                  nullable: true
                restartOnConfigChange:
                  description: Roll the pods when a ConfigMap or Secret that they use changes.
                  type: boolean
                  nullable: true
                target:
                  description: What the webhook and controller edit.
                  type: string
                  enum:
                    - Pods
                    - Workloads
                    - OnRequest
                  nullable: true
                failurePolicy:
                  description: Fail refuses a pod rather than admit it ungrafted.
                  type: string
                  enum:
                    - Ignore
                    - Fail
                  nullable: true
                rollout:
                  description: Which workloads get a change first, and what happens when one fails with it.
                  type: object
                  properties:
                    canary:
                      x-kubernetes-int-or-string: true
                      nullable: true
                    canarySelector:
                      type: object
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                nullable: true
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                nullable: true
                              values:
                                type: array
                                items:
                                  type: string
                                nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    soak:
                      type: string
                      nullable: true
                    onFailure:
                      type: string
                      enum:
                        - Halt
                        - Rollback
                        - Continue
                      nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                suspend:
                  description: The controller writes nothing, and admission keeps the revision in force.
                  type: boolean
                  nullable: true
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                target:
                  type: string
                  description: spec.target, or its default.
                conditions:
                  type: array
                  description: "Ready: the graft is valid and in force. Applied: all that it matches has it. Degraded: workloads or pods fail with it. Stalled: its rollout has halted."
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                workloads:
                  type: integer
                  description: How many workloads and lone pods the graft matches.
                matches:
                  type: array
                  description: The first of them, by name.
                  items:
                    type: string
                currentPods:
                  type: integer
                  description: Matching pods that have all that the graft asks for.
                stalePods:
                  type: integer
                  description: Matching pods that lack some of it.
                pendingWorkloads:
                  type: integer
                  description: Workloads that it would still change.
                failingPods:
                  type: integer
                  description: Pods that have it and fail.
                rollout:
                  type: object
                  description: "The controller's notes: the revision, the last good one, and who is rolling."
                  x-kubernetes-preserve-unknown-fields: true
                findings:
                  type: array
                  description: The gravest findings.
                  items:
                    type: object
                    properties:
                      code:
                        type: string
                      severity:
                        type: string
                      object:
                        type: string
                      path:
                        type: string
                      message:
                        type: string
                      fix:
                        type: string
