- name: podgraft-serve
  rules:
    - alert: PodgraftRolloutHalted
      expr: max by (graft, graft_namespace, reason) (podgraft_graft_degraded{reason=~"Halted|RolledBack"}) == 1
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.graft }} broke a workload, and its rollout is {{ $labels.reason }}."
    - alert: PodgraftPodsFailing
      expr: max by (graft, graft_namespace, reason) (podgraft_graft_degraded{reason=~"PodsFailing|PodsRefused"}) == 1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "Pods that {{ $labels.graft }} matches fail, or cannot be created."
    - alert: PodgraftGraftRefused
      expr: max by (graft, graft_namespace) (podgraft_graft_workloads{state=~"refused|reverted"}) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: "Some workloads cannot get {{ $labels.graft }}, or keep losing it."
    - alert: PodgraftGraftInvalid
      expr: max(podgraft_grafts{state="invalid"}) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A stored graft is not valid, and is not applied.
    - alert: PodgraftNoLeader
      expr: absent(podgraft_leader == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No podgraft replica runs the controller, so statuses are stale and no bad graft is halted.
    - alert: PodgraftReviewsFailing
      expr: sum(rate(podgraft_reviews_total{result="failed"}[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The webhook fails on reviews, so pods are refused or go ungrafted.
