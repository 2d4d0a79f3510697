"""The controller's work queue."""

import asyncio

from podgraft.server.controller.workqueue import WorkQueue


def test_a_key_queued_while_it_is_worked_on_is_worked_on_again_but_never_twice_at_once():
    async def scenario():
        queue, log, finished = WorkQueue(), [], asyncio.Event()

        async def handle(key):
            log.append("start")
            if len(log) == 1:
                queue.add(key)
                queue.add(key)
            for _ in range(5):
                await asyncio.sleep(0)
            assert not queue.has_passed(queue.last_ticket)
            log.append("end")
            if len(log) == 4:
                finished.set()

        queue.add("key")
        workers = [asyncio.create_task(queue.work(handle)) for _ in range(2)]
        await asyncio.wait_for(finished.wait(), 30)
        assert queue.has_passed(queue.last_ticket) and not any(worker.done() for worker in workers)
        return log

    assert asyncio.run(scenario()) == ["start", "end", "start", "end"]
