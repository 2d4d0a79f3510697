import asyncio

from podgraft.server.controller.rate_limits import RevertBackoff, RolloutLimiter
from podgraft.server.controller.snapshots import ObjectKey, Snapshot
from podgraft.server.controller.workqueue import WorkQueue

GRAFT = ("shop", "g")
A, B = ObjectKey("Deployment", "shop", "a"), ObjectKey("Deployment", "shop", "b")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_a_slot_is_freed_by_the_written_generation_or_by_its_deadline():
    for seen, waited, freed in [
        (Snapshot(b"", 1, settled=True), 0, False),
        (Snapshot(b"", 2, settled=False), 0, False),
        (Snapshot(b"", 2, settled=True), 0, True),
        (Snapshot(b"", 2, settled=False), 600, True),
        (None, 0, True),
    ]:
        rollouts = RolloutLimiter(1, clock := Clock())
        rollouts.hold([GRAFT], A, 2, 600)
        assert rollouts.admits(GRAFT, A) and not rollouts.admits(GRAFT, B)
        clock.now += waited
        assert list(rollouts.advance({A: seen}.get)) == ([B] if freed else [])


def test_a_second_write_neither_frees_a_slot_nor_shortens_its_time():
    rollouts, rolling = RolloutLimiter(1, clock := Clock()), {A: Snapshot(b"", 3, settled=False)}.get
    rollouts.hold([GRAFT], A, 2, 600)
    with rollouts.reserve([GRAFT], A):
        pass
    with rollouts.reserve([GRAFT], A):
        rollouts.hold([GRAFT], A, 3, 30)
    clock.now += 599
    assert not rollouts.admits(GRAFT, B) and list(rollouts.advance(rolling)) == []
    clock.now += 1
    assert list(rollouts.advance(rolling)) == [B]


def test_a_write_that_begins_no_rollout_has_its_slot_only_while_it_lasts():
    rollouts, idle = RolloutLimiter(1, Clock()), {A: Snapshot(b"", 1)}.get
    with rollouts.reserve([GRAFT], A):
        assert not rollouts.admits(GRAFT, B) and list(rollouts.advance(idle)) == []
    assert list(rollouts.advance(idle)) == [B]


def test_an_inherited_slot_gives_way_to_what_a_write_finds():
    rollouts, unwell = RolloutLimiter(1, clock := Clock()), {A: Snapshot(b"", 2, settled=False)}.get
    rollouts.inherit([GRAFT], A, 2)
    clock.now += 60
    assert not rollouts.admits(GRAFT, B) and list(rollouts.advance(unwell)) == []
    rollouts.hold([GRAFT], A, 3, 30)
    clock.now += 30
    assert list(rollouts.advance(unwell)) == [B]


def test_the_pause_in_a_fight_doubles_up_to_an_hour_and_is_forgotten_after_peace():
    fights, pauses = RevertBackoff(clock := Clock()), []
    for _ in range(10):
        fights.wrote(A, "wish")
        pauses.append(fights.pause(A, "wish"))
        clock.now += pauses[-1]
    assert pauses == [0, 0, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    clock.now += 901
    fights.wrote(A, "wish")
    assert fights.pause(A, "wish") == 0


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
