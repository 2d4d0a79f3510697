"""What one namespace may store, and may have waiting, as the webhook answers it."""

import asyncio
import json

import pytest

from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts
from podgraft.server.state.static import View
from podgraft.server.webhook.app import Webhook
from tests.server.harness import graft
from tests.support import workloads


class HeldView(View):
    """Has `stored` in the namespace `shop`, whose reviews wait until `released` is set."""

    def __init__(self, stored=()):
        super().__init__((), Facts())
        self.stored, self.released = [parse_graft(each) for each in stored], asyncio.Event()

    def grafts_in(self, namespace):
        return self.stored if namespace == "shop" else []

    async def in_turn(self, namespace, job):
        if namespace == "shop":
            await self.released.wait()
        return await super().in_turn(namespace, job)


async def post(webhook, path, obj, namespace):
    request = {"uid": "u", "operation": "CREATE", "namespace": namespace, "object": obj}
    return await post_text(webhook, path, json.dumps({"request": request}))


async def post_text(webhook, path, text):
    sent = []

    async def receive():
        return {"body": text.encode()}

    async def send(message):
        sent.append(message)

    await webhook({"path": path, "method": "POST", "headers": []}, receive, send)
    return sent[0]["status"], sent[1]["body"].decode()


def refusal(view, name, value="1", namespace="shop"):
    view.released.set()
    document = graft(name, namespace=namespace, env={"A": value})
    _, body = asyncio.run(post(Webhook(view), "/validate", document, namespace))
    return json.loads(body)["response"].get("status", {}).get("message")


def test_a_namespace_with_a_thousand_grafts_can_only_edit_them():
    view = HeldView(graft(f"g{n}", namespace="shop") for n in range(1000))
    assert "has 1,000 Grafts, and the limit is 1,000" in refusal(view, "one-more")
    assert refusal(view, "g7") is None
    assert refusal(view, "one-more", namespace="bank") is None
    view.stored.pop()
    assert refusal(view, "one-more") is None


def test_grafts_that_are_too_large_together_may_shrink_but_not_grow():
    view = HeldView(graft(f"g{n}", namespace="shop", env={"A": "x" * 250_000}) for n in range(18))
    assert "would pass 4 MiB" in refusal(view, "one-more")
    assert "would pass 4 MiB" in refusal(view, "g0", "x" * 250_001)
    assert refusal(view, "g0", "x" * 249_999) is None


def test_a_backlog_turns_away_its_own_namespace_alone_and_only_until_it_clears():
    async def scenario():
        webhook = Webhook(view := HeldView())

        async def status(namespace):
            return (await post(webhook, "/mutate", workloads.pod(), namespace))[0]

        waiting = [asyncio.create_task(status("shop")) for _ in range(512)]
        await asyncio.sleep(0)
        assert (await asyncio.wait_for(status("shop"), 60), await status("bank")) == (503, 200)
        view.released.set()
        assert set(await asyncio.gather(*waiting)) == {200}
        assert await status("shop") == 200

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "fields",
    [
        '"namespace":"shop","operation":"DELETE"',
        '"operation":"DELETE","namespace":"shop"',
        '"object":{"namespace":"bank","operation":"x"},"namespace":"shop","operation":"DELETE"',
        r'"name":",\"namespace\":\"bank\",\"operation\":","namespace":"shop","operation":"DELETE"',
        f'"name":"{"n" * 5000}","namespace":"shop","operation":"DELETE"',
    ],
    ids=["the API server's order", "another order", "a nested decoy", "a decoy in text", "a long start"],
)
def test_a_review_waits_in_the_turn_of_its_own_namespace(fields):
    async def scenario():
        text = f'{{"request":{{"uid":"u",{fields}}}}}'
        review = asyncio.create_task(post_text(Webhook(view := HeldView()), "/mutate", text))
        await asyncio.sleep(0)
        assert not review.done()
        view.released.set()
        assert (await review)[0] == 200

    asyncio.run(scenario())
