"""Installing a MutatingAdmissionPolicy and its binding, which discovery does not list while they are beta."""

_PLURALS = {
    "MutatingAdmissionPolicy": "mutatingadmissionpolicies",
    "MutatingAdmissionPolicyBinding": "mutatingadmissionpolicybindings",
}


def install_policy(kube, documents):
    """They are deleted at the end of the test."""
    for document in documents:
        path = f"/apis/{document['apiVersion']}/{_PLURALS[document['kind']]}"
        kube.request("POST", path, document)
        kube.on_exit(lambda path=f"{path}/{document['metadata']['name']}": kube.request("DELETE", path))
