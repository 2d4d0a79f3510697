import pytest
import yaml

from podgraft.diagnose.other_writers import manager_of, other_manager
from tests.support.workloads import deployment

HELM = {"meta.helm.sh/release-name": "shop"}
ARGO = {"argocd.argoproj.io/tracking-id": "store:apps/Deployment:shop/web"}


def marked(**metadata):
    return deployment() | {"metadata": {"name": "web", **metadata}}


def owner(api_version, kind):
    return [{"apiVersion": api_version, "kind": kind, "name": "x", "controller": True}]


@pytest.mark.parametrize(
    ("metadata", "name"),
    [
        ({"annotations": HELM}, "the Helm release shop"),
        ({"annotations": HELM | ARGO}, "the Argo CD application store"),
        ({"annotations": HELM, "labels": {"helm.toolkit.fluxcd.io/name": "a"}}, "the Flux HelmRelease a"),
        ({"annotations": ARGO, "ownerReferences": owner("a.io/v1", "Kafka")}, "the operator of Kafka/x"),
        (
            {"managedFields": [{"manager": "eks", "fieldsV1": {"f:spec": {"f:a": {}}}}]},
            "the EKS add-on manager",
        ),
        ({"annotations": {"driver.longhorn.io/version": "v1"}}, "Longhorn"),
        # `helm template | kubectl apply` leaves this label, and no release.
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, None),
        ({"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}}, None),
        ({"ownerReferences": owner("apps/v1", "Deployment")}, None),
    ],
)
def test_the_outermost_manager_is_named(metadata, name):
    manager = manager_of(marked(**metadata))
    assert (manager and manager.name) == name


def test_argo_cd_is_told_to_ignore_what_the_patch_touches():
    patch = [
        {"op": "add", "path": "/metadata/annotations/x"},
        {"op": "add", "path": "/spec/template/spec/tolerations/2"},
        {"op": "add", "path": "/spec/template/spec/containers/0/env/1"},
    ]
    advice = yaml.safe_load(other_manager(marked(annotations=ARGO), patch).fix.partition("spec:\n")[2])
    assert advice["ignoreDifferences"][0]["jsonPointers"] == [
        "/spec/template/spec/containers/0/env",
        "/spec/template/spec/tolerations",
    ]
