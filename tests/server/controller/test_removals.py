"""The ConfigMap of removals, on a real API server that refuses it for a while."""

import asyncio

import pytest

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.kubeconfig import load_connection
from podgraft.delivery.state import Delivery
from podgraft.server.controller.rollouts.removals import RemovalStore
from tests.support.waiting import wait_for

REMOVALS = {("shop", "g"): Delivery(good=True)}


def test_a_refusal_holds_turns_up_at_first_is_then_reported_and_is_tried_again(api):
    user, now = api.user([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]), 0

    async def refuse_and_grant():
        nonlocal now
        async with Client(load_connection(str(user.kubeconfig))) as client:
            store = RemovalStore(client, "podgraft", None, lambda: now)
            for attempt in (store.load, lambda: store.save(REMOVALS)):
                with pytest.raises(ForbiddenError):
                    await attempt()
            now = 25
            await store.save(REMOVALS)
            assert "podgraft-removals" in store.warning.message and not store.wants_retry

            api.kubectl("create", "role", "cm", "--verb=get,create,patch", "--resource=configmaps")
            everyone = f"--group=system:serviceaccounts:{api.namespace}"
            api.kubectl("create", "rolebinding", "cm", "--role=cm", everyone)
            wait_for(lambda: user.kubectl("auth", "can-i", "patch", "cm", check=False).returncode == 0)
            now = 60
            assert store.wants_retry
            await store.save(REMOVALS)
            assert store.warning is None
            assert await RemovalStore(client, "podgraft", None).load() == REMOVALS

    asyncio.run(refuse_and_grant())
