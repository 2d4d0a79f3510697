"""The webhooks that podgraft is measured beside: `python -m bench._serve_peers NAME PORT CERT KEY`."""

import asyncio
import sys

import msgspec

from podgraft.runtime.certificates import MountedPair, ServerTLS
from podgraft.runtime.metrics import listen
from podgraft.runtime.tasks import run_service, stop_signal
from podgraft.server.webhook.https import serve_https

VARIABLE = {"name": "LOG_TARGET", "value": "localhost:2020"}
TOLERATION = {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}
SIDECAR = {"name": "shipper", "image": "example.com/shipper:2"}
NATIVE_SIDECAR = SIDECAR | {"restartPolicy": "Always"}
PATCH = [
    {"op": "add", "path": "/spec/containers/0/env/-", "value": VARIABLE},
    {"op": "add", "path": "/spec/tolerations/-", "value": TOLERATION},
    {"op": "add", "path": "/spec/initContainers", "value": [NATIVE_SIDECAR]},
]


async def serve_constant(port, certificate, key):
    """podgraft's own server. It decodes the review and admits it: at /patch, with a patch made in advance."""
    patch = {"patchType": "JSONPatch", "patch": msgspec.json.encode(PATCH)}

    async def app(scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body")
        review = msgspec.json.decode(body)
        response = {"uid": review.pop("request")["uid"], "allowed": True}
        review["response"] = response | patch if scope["path"] == "/patch" else response
        answer = msgspec.json.encode(review)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": answer})

    tls = ServerTLS(MountedPair(certificate, key).current())
    await serve_https(app, listen("127.0.0.1", port), tls, stop_signal())


async def serve_kopf(port, certificate, key):
    import kopf

    @kopf.on.login()
    def login(**options):
        return kopf.login_with_kubeconfig(**options)

    @kopf.on.mutate("v1", "pods", id="mutate", operations=["CREATE"], labels={"app": "app-0"})
    async def mutate(spec, patch, **_):
        def including(entries, entry):
            return entries if entry in entries else [*entries, entry]

        containers = [each | {"env": including(each.get("env", []), VARIABLE)} for each in spec["containers"]]
        patch.spec["containers"] = containers
        patch.spec["tolerations"] = including(spec.get("tolerations", []), TOLERATION)
        patch.spec["initContainers"] = including(spec.get("initContainers", []), NATIVE_SIDECAR)

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", port=port, certfile=certificate, pkeyfile=key
    )
    await kopf.operator(settings=settings, clusterwide=True, standalone=True)


if __name__ == "__main__":
    name, port, certificate, key = sys.argv[1:]
    if name == "kopf":
        asyncio.run(serve_kopf(int(port), certificate, key))
    else:
        run_service(serve_constant(int(port), certificate, key))
