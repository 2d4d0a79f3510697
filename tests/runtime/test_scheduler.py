"""One namespace's long or many jobs never keep another's waiting."""

import asyncio
import gc
import threading
import time
from contextlib import suppress
from contextvars import ContextVar

import pytest

from podgraft.runtime.scheduler import FairScheduler


def run(scenario):
    scheduler = FairScheduler()
    with scheduler.interrupting():
        return asyncio.run(scenario(scheduler))


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_a_job_that_would_never_end_lets_another_namespace_go_on():
    released = threading.Event()

    def stubborn():
        while not released.is_set():
            try:
                spin(0.001)
            except Exception:
                continue
        return "long"

    async def scenario(scheduler):
        long = asyncio.create_task(scheduler.run("a", stubborn))
        await asyncio.sleep(0)
        await scheduler.run("b", released.set)
        return await long

    assert run(scenario) == "long"


def test_a_result_made_of_a_swallowed_interruption_is_not_used():
    def job():
        try:
            spin(0.2)
        except BaseException:
            return "broken off"
        return "whole"

    assert run(lambda scheduler: scheduler.run("a", job)) == "whole"


def test_a_job_that_swallows_an_interruption_is_interrupted_again():
    ended_in = []

    def job():
        with suppress(BaseException):
            spin(0.1)
        spin(0.1)
        ended_in.append(threading.current_thread())

    run(lambda scheduler: scheduler.run("a", job))
    assert len(ended_in) == 1 and threading.main_thread() not in ended_in


def test_an_interrupted_job_leaves_no_context_variable_set():
    variable = ContextVar("variable", default="clean")

    def job():
        token = variable.set("set by the job")
        spin(0.1)
        variable.reset(token)

    async def scenario(scheduler):
        await scheduler.run("a", job)
        return variable.get()

    assert run(scenario) == "clean"


def test_a_finalizer_that_runs_during_a_job_is_never_broken_off():
    steps = []

    class Resource:
        def __del__(self):
            spin(0.1)
            steps.append("closed")

    garbage = [Resource()]
    run(lambda scheduler: scheduler.run("a", garbage.clear))
    assert steps == ["closed"]


@pytest.mark.parametrize("collecting", [False, True])
def test_a_namespace_is_slow_after_its_own_long_job_but_not_after_a_long_collection(collecting):
    class Cycle:
        def __del__(self):
            spin(0.05)

    def collect():
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        gc.collect()

    async def scenario(scheduler):
        await scheduler.run("a", collect if collecting else lambda: spin(0.05))
        return await scheduler.run("a", threading.current_thread)

    assert (run(scenario) is threading.main_thread()) == collecting


def test_a_flood_of_short_jobs_leaves_room_for_another_namespace():
    done = []

    async def scenario(scheduler):
        flood = [scheduler.run("a", lambda: (spin(0.002), done.append("a"))) for _ in range(50)]
        await asyncio.gather(*flood, scheduler.run("b", lambda: done.append("b")))

    run(scenario)
    assert done.index("b") <= 3 < len(done)


@pytest.mark.parametrize("seconds", [0, 0.1])
def test_a_jobs_error_reaches_its_caller_and_the_next_job_runs(seconds):
    async def scenario(scheduler):
        with pytest.raises(ZeroDivisionError):
            await scheduler.run("a", lambda: (spin(seconds), 1 / 0))
        return await scheduler.run("a", lambda: scheduler.is_in_job), scheduler.is_in_job

    assert run(scenario) == (True, False)


def test_an_import_is_never_broken_off(tmp_path, monkeypatch):
    starts = tmp_path / "starts"
    body = f"import time\nopen({str(starts)!r}, 'a').write('x')\nend = time.thread_time() + 0.1\n"
    (tmp_path / "slow_to_import.py").write_text(body + "while time.thread_time() < end: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    run(lambda scheduler: scheduler.run("a", lambda: __import__("slow_to_import")))
    assert starts.read_text() == "x"
