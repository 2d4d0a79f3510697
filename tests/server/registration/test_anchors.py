"""One replica's announcement of its certificate, on a real API server. test_installed.py runs a rollout."""

import asyncio
import json
import time

import pytest

from podgraft.cluster.client import Client
from podgraft.cluster.kubeconfig import load_connection
from podgraft.server.registration.anchors import PREFIX, AnchorAnnouncer, announced_anchors, live_anchors
from tests.server.harness import REGISTRATION


@pytest.mark.parametrize("leader_announces", [True, False])
def test_a_replica_waits_only_for_a_leader_that_reads_announcements(api, leader_announces):
    name, now, trusted = api.namespace, int(time.time()), {b"leader"}
    others = {"crashed": now - 1} | ({"leader": now + 600} if leader_announces else {})
    annotations = {PREFIX + pem: json.dumps({"pem": pem, "until": until}) for pem, until in others.items()}
    metadata = {"name": name, "annotations": annotations | {PREFIX + "damaged": "{"}}
    # With no webhooks, it reaches nobody else.
    api.create({"apiVersion": "admissionregistration.k8s.io/v1", "kind": REGISTRATION, "metadata": metadata})

    def announced():
        return announced_anchors(api.get(REGISTRATION, name))

    async def scenario():
        async with Client(load_connection(str(api.kubeconfig))) as client, asyncio.timeout(120):
            announcer = AnchorAnnouncer(client, name, lambda: b"new", announced, trusted.__contains__)
            async with announcer.announcing():
                while b"new" not in live_anchors(announced()):
                    await asyncio.sleep(0.05)
                assert announcer.accepted.is_set() != leader_announces
                trusted.add(b"new")
                await announcer.accepted.wait()

    try:
        assert b"crashed" not in live_anchors(announced())
        asyncio.run(scenario())
        assert [anchor.pem for anchor in announced().values()] == ["leader"] * leader_announces
    finally:
        api.delete(REGISTRATION, name)
