- name: podgraft-cnpg
  rules:
    - alert: PodgraftArchivingFailing
      expr: >-
        increase(podgraft_cnpg_wal_archive_failures_total[10m]) > 0
        unless increase(podgraft_cnpg_wal_archived_total[10m]) > 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot archive WAL, which piles up on its volume."
    - alert: PodgraftWalBacklog
      expr: podgraft_cnpg_wal_backlog_files > 32
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} writes WAL faster than it is archived."
    - alert: PodgraftStoreUnreachable
      expr: podgraft_cnpg_store_unreachable == 1
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot read its backup store."
    - alert: PodgraftNoBaseBackup
      expr: podgraft_cnpg_base_backup_missing == 1
      for: 30m
      labels: {severity: critical}
      annotations:
        summary: "The database of {{ $labels.namespace }}/{{ $labels.pod }} has no base backup to recover from."
    - alert: PodgraftBackupFailed
      expr: podgraft_cnpg_last_failed_backup_timestamp > podgraft_cnpg_last_available_backup_timestamp
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: "A backup on {{ $labels.namespace }}/{{ $labels.pod }} failed, and none has been taken since. The Backup's status says why."
    - alert: PodgraftWalGap
      expr: podgraft_cnpg_wal_gap == 1 unless podgraft_cnpg_first_recoverability_point > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: "WAL of {{ $labels.namespace }}/{{ $labels.pod }} is missing, and no backup lies after the gap. Take one now."
    - alert: PodgraftOlderWalGap
      expr: podgraft_cnpg_wal_gap == 1 and podgraft_cnpg_first_recoverability_point > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "WAL of {{ $labels.namespace }}/{{ $labels.pod }} is missing, so some earlier times cannot be recovered."
    - alert: PodgraftRetentionFailing
      expr: podgraft_cnpg_retention_failing == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot apply its retention policy."
    - alert: PodgraftRecoveryRefused
      expr: time() - max by (archive) (podgraft_cnpg_recovery_refused_timestamp) < 3600
      labels: {severity: warning}
      annotations:
        summary: "A recovery from the Archive {{ $labels.archive }} was refused. Its conditions say why."
