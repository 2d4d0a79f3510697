"""The codes of findings. docs/findings.md says what each means, and a code never changes its meaning."""

from enum import StrEnum


class Code(StrEnum):
    """What kind of thing a finding reports. A member equals, prints and serialises as its string."""

    # From the file to the template
    NOT_APPLIED = "not-applied"
    NOT_IN_FILE = "not-in-file"
    DROPPED_BY_APPLY = "dropped-by-apply"
    OTHER_NAMESPACE = "other-namespace"
    OTHER_CONTAINER = "other-container"
    OTHER_MANAGER = "other-manager"

    # In the template
    DUPLICATE_ENV = "duplicate-env"
    SHADOWED_ENV = "shadowed-env"
    UNRESOLVED_REFERENCE = "unresolved-reference"
    DUPLICATE_TOLERATION = "duplicate-toleration"
    MISSING_CONFIG = "missing-config"
    SUSPECT_VALUE = "suspect-value"
    SERVICE_LINK = "service-link"
    SHARED_MERGE_KEY = "shared-merge-key"
    INIT_NEVER_ENDS = "init-never-ends"
    SIDECAR_UNSUPPORTED = "sidecar-unsupported"

    # From the template to the container
    PAUSED = "paused"
    ON_DELETE = "on-delete"
    PARTITION = "partition"
    ROLLOUT_STUCK = "rollout-stuck"
    UNTOLERATED_TAINT = "untolerated-taint"
    NO_PODS = "no-pods"
    POD_FAILED = "pod-failed"
    CHANGED_AT_ADMISSION = "changed-at-admission"
    STALE_ADMISSION = "stale-admission"
    STALE_GRAFT = "stale-graft"
    SET_BY_GRAFT = "set-by-graft"
    MISSED_BY_WEBHOOK = "missed-by-webhook"
    WEBHOOK_BREAKS_UPDATES = "webhook-breaks-updates"
    CONFIG_CHANGED = "config-changed"
    NOT_CHECKED = "not-checked"

    # Planning a graft
    NO_MATCH = "no-match"
    NOT_GRAFTED = "not-grafted"
    CONFLICT = "conflict"
    INVALID_RESULT = "invalid-result"
    OVER_LIMIT = "over-limit"
    NEEDS_NEW_POD = "needs-new-pod"
    POD_SECURITY = "pod-security"
    NAMESPACE_LIMITS = "namespace-limits"
    MISSING_REFERENCE = "missing-reference"
    FEATURE_GATE = "feature-gate"
    SIDECAR_FORM = "sidecar-form"
    WEAKER_THAN_NATIVE = "weaker-than-native"
    BAD_PARAM = "bad-param"
    DEFAULT_LEFT_OUT = "default-left-out"
    EXPRESSION_FAILED = "expression-failed"
    CHANGED_SINCE = "changed-since"
    DAMAGED_RECORD = "damaged-record"

    # Importing
    CANNOT_IMPORT = "cannot-import"
    NOT_IMPORTED = "not-imported"
    IMPORT_REMARK = "import-remark"

    # Changing live workloads
    NOT_FOUND = "not-found"
    REJECTED = "rejected"
    SERVER_WARNING = "server-warning"
    BREAKS_NEXT_DEPLOY = "breaks-next-deploy"
    TIMED_OUT = "timed-out"
    STOPPED = "stopped"
    ROLLED_BACK = "rolled-back"
    INVALID = "invalid"
    WRONG_TARGET = "wrong-target"

    # Manifests
    INVALID_ENV = "invalid-env"
    INVALID_POD = "invalid-pod"
    UNKNOWN_FIELD = "unknown-field"
    REMOVED_API = "removed-api"
    FLOATING_IMAGE = "floating-image"
    APPEND_PATCH = "append-patch"
    MISSING_RBAC = "missing-rbac"
    FORBIDDEN_UPDATE = "forbidden-update"

    # Error messages
    ORDER_ONLY = "order-only"
    FIELD_CHANGED = "field-changed"
    CONTAINER_ADDED = "container-added"
    TOLERATION_CHANGED = "toleration-changed"
    SIDECAR_FIELD_STRIPPED = "sidecar-field-stripped"
    INVALID_FIELD = "invalid-field"
    FIELD_CONFLICT = "field-conflict"
    WRITE_CONFLICT = "write-conflict"
    BAD_PATCH = "bad-patch"
    BAD_MANIFEST = "bad-manifest"
    WEBHOOK_FAILED = "webhook-failed"
    QUOTA_EXCEEDED = "quota-exceeded"
    CONTAINER_CONFIG = "container-config"
    RELEASE_STATE = "release-state"

    # CloudNativePG
    CANNOT_GRAFT = "cannot-graft"
    NOT_WAL_ARCHIVER = "not-wal-archiver"
    UNKNOWN_PARAMETER = "unknown-parameter"
    ARCHIVING_FAILING = "archiving-failing"
    STORE_UNREACHABLE = "store-unreachable"
    NO_BASE_BACKUP = "no-base-backup"
    WAL_GAP = "wal-gap"
    BACKUP_FAILED = "backup-failed"
    RETENTION_FAILING = "retention-failing"
    RECOVERY_REFUSED = "recovery-refused"
    DRILL_FAILED = "drill-failed"
