import asyncio
import json
from contextlib import aclosing

import pytest

from podgraft.cluster import errors
from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.kubeconfig import load_connection
from podgraft.cluster.resources import (
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    PODS,
    SECRETS,
    Resource,
    known_resource,
)
from podgraft.cluster.watch import watch
from podgraft.kube.errors import InputError
from tests.cluster.relay import Answer, relay
from tests.support.workloads import deployment, pod


def using(source, action):
    async def main():
        async with Client(load_connection(str(source.kubeconfig))) as client, asyncio.timeout(180):
            await action(client)

    asyncio.run(main())


def config_map(name, **data):
    metadata = {"name": name, "labels": {"mine": "yes"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def test_a_batching_watch_reads_a_backlog_without_a_pause_for_each_change(api):
    names = [f"c{number}" for number in range(100)]

    async def action(client):
        stream = watch(client, CONFIG_MAPS, api.namespace, labels="mine", batch_seconds=2)
        async with aclosing(stream):
            assert (await anext(stream)).change == "synced"
            for name in names:
                api.create(config_map(name, key="x" * 5000))
            # A pause for each would pass the time limit of `using`.
            assert [(await anext(stream)).object["metadata"]["name"] for _ in names] == names

    using(api, action)


def test_lists_come_in_pages_with_their_kind(api):
    for number in range(5):
        api.create(config_map(f"c{number}", key="value"))

    async def action(client):
        pages = [page async for page in client.pages(CONFIG_MAPS, api.namespace, labels="mine", limit=2)]
        assert [len(page.items) for page in pages] == [2, 2, 1]
        [bare] = await client.list(CONFIG_MAPS, api.namespace, fields="metadata.name=c3", metadata_only=True)
        assert (bare["kind"], bare["metadata"]["name"], "data" in bare) == ("ConfigMap", "c3", False)

    using(api, action)


def test_writes_and_their_errors(api):
    async def action(client):
        await client.create(CONFIG_MAPS, config_map("c"), dry_run=True)
        assert await client.find(CONFIG_MAPS, "c", api.namespace) is None
        first = await client.create(CONFIG_MAPS, config_map("c"))
        warnings = []
        await client.patch(CONFIG_MAPS, "c", api.namespace, {"data": {"a": "1"}, "odd": 1}, warnings=warnings)
        assert warnings == ['unknown field "odd"']
        with pytest.raises(errors.ConflictError, match=f"cannot update configmaps {api.namespace}/c"):
            await client.update(CONFIG_MAPS, first)
        with pytest.raises(errors.InvalidError):
            await client.patch(CONFIG_MAPS, "c", api.namespace, {"odd": 1}, strict=True)
        assert (await client.apply(CONFIG_MAPS, config_map("c", a="2")))["data"] == {"a": "2"}
        await client.delete(CONFIG_MAPS, "c", api.namespace, dry_run=True)
        with pytest.raises(errors.ConflictError):
            await client.delete(CONFIG_MAPS, "c", api.namespace, uid="another")
        for name in ("", "..", "a/b"):
            with pytest.raises(InputError):
                await client.delete(CONFIG_MAPS, name, api.namespace)
        await client.delete(CONFIG_MAPS, "c", api.namespace, uid=first["metadata"]["uid"])
        assert api.find("ConfigMap", "c") is None

    using(api, action)


def test_a_missing_right_is_told_from_a_refusal_by_admission(api):
    strict = api.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    user = strict.user([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}])

    async def action(client):
        with pytest.raises(errors.RejectedError, match="violates PodSecurity") as rejected:
            await client.create(PODS, pod())
        with pytest.raises(errors.ForbiddenError, match=r"cannot create deployments\.apps") as forbidden:
            await client.create(DEPLOYMENTS, deployment())
        assert (rejected.value.exit_status, forbidden.value.exit_status) == (1, 3)
        assert await client.allowed("create", PODS, strict.namespace)
        assert not await client.allowed("get", SECRETS, strict.namespace)
        with pytest.raises(errors.ForbiddenError):
            await anext(watch(client, PODS, strict.namespace))

    using(user, action)


def test_kubectls_spellings_are_known():
    for spelling in ("ds", "DaemonSet", "daemonsets.apps", "daemonsets.v1.apps"):
        assert known_resource(spelling) == DAEMON_SETS
    assert known_resource("daemonsets.example.com") is None


def test_discovery_tells_what_is_served(api):
    async def action(client):
        assert await serves(client, DEPLOYMENTS)
        assert not await serves(client, Resource("example.com/v1", "Widget", "widgets"))

    using(api, action)


@pytest.mark.parametrize("expired", [False, True], ids=["cut", "cut-and-expired"])
def test_a_watch_misses_nothing_that_happened_in_a_gap(api, tmp_path, expired):
    for name in ("kept", "gone", "reborn"):
        api.create(config_map(name))

    async def action(client):
        async def take(number):
            events = [await anext(stream) for _ in range(number)]
            return [f"{change} {obj['metadata']['name']}" if obj else str(change) for change, obj in events]

        async with aclosing(watch(client, CONFIG_MAPS, api.namespace, labels="mine")) as stream:
            assert await take(4) == ["updated gone", "updated kept", "updated reborn", "synced"]
            # A line separator inside a value must not be taken for the end of an event.
            api.patch("ConfigMap", "kept", {"data": {"text": "a\u2028b\x85c"}})
            assert await take(1) == ["updated kept"]
            server.cut_watches()
            api.delete("ConfigMap", "gone")
            api.delete("ConfigMap", "reborn")
            api.create(config_map("reborn"))
            server.before = disturb
            if expired:
                expected = ["updated kept", "deleted reborn", "updated reborn", "deleted gone", "synced"]
            else:
                expected = ["deleted gone", "deleted reborn", "updated reborn"]
            assert await take(len(expected)) == expected

    tries = iter(range(100))

    def disturb(_):
        attempt = next(tries)
        if attempt == 1 and expired:
            # A young server forgets nothing, so the relay says what an older one would.
            status = {
                "kind": "Status",
                "code": 410,
                "reason": "Expired",
                "message": "too old resource version",
            }
            return Answer(200, body=json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")
        return Answer(502) if attempt == 0 else None

    with relay(api, tmp_path) as server:
        using(server, action)


def test_exec(cluster):
    cluster.create(pod())
    cluster.wait_ready("Pod", "web")

    async def action(client):
        where = ("web", cluster.namespace, "app")
        script = "echo 'a b'; echo oops >&2; exit 4"
        assert await client.exec(*where, ["sh", "-c", script], timeout=120) == (4, b"a b\n", b"oops\n")
        with pytest.raises(errors.ApiError, match="not found"):
            await client.exec(*where, ["no-such-program"], timeout=120)

    with cluster.network():
        using(cluster, action)
