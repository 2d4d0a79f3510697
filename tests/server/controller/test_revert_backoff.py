"""Backing off from a manager that undoes a graft."""

from podgraft.delivery.keys import ObjectKey
from podgraft.server.controller.revert_backoff import RevertBackoff

A = ObjectKey("Deployment", "shop", "a")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_the_pause_in_a_fight_doubles_up_to_an_hour_and_is_forgotten_after_peace():
    backoff, pauses = RevertBackoff(clock := Clock()), []
    for _ in range(10):
        backoff.wrote(A, "wish")
        pauses.append(backoff.pause(A, "wish"))
        clock.now += pauses[-1]
    assert pauses == [0, 0, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    clock.now += 901
    backoff.wrote(A, "wish")
    assert backoff.pause(A, "wish") == 0
