"""Recognises well-known webhooks and plugins by the variables that they add to a container."""

from collections.abc import Iterable

# Each is a name or the start of one.
_WEBHOOKS = {
    "the EKS pod identity webhook": (
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_ROLE_ARN",
        "AWS_STS_REGIONAL_ENDPOINTS",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
    ),
    "the Azure workload identity webhook": ("AZURE_AUTHORITY_HOST", "AZURE_FEDERATED_TOKEN_FILE"),
    "Istio's injector": ("ISTIO_", "PILOT_CERT_PROVIDER"),
    "a Vault injector": ("VAULT_",),
    "the OpenTelemetry operator": ("OTEL_RESOURCE_ATTRIBUTES_POD_NAME", "OTEL_RESOURCE_ATTRIBUTES_NODE_NAME"),
}
_BARMAN_CLOUD = {"SPOOL_DIRECTORY", "CUSTOM_CNPG_GROUP", "CUSTOM_CNPG_VERSION"}


def webhooks_behind(variables: Iterable[str]) -> list[str]:
    names = set(variables)
    return [who for who, starts in _WEBHOOKS.items() if any(name.startswith(starts) for name in names)]


def is_barman_cloud(variables: Iterable[str]) -> bool:
    return bool(_BARMAN_CLOUD.intersection(variables))
