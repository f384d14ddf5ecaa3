"""How much a viewer may have left to draw, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from sessions.host.keeper import window
from sessions.host.keeper.window import LARGEST, SMALLEST, Window


@pytest.fixture
def flood(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(window, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def sizes_over(seconds, viewer, *, round_trip, bytes_per_second):
        sizes, end = [], clock.now + seconds
        while clock.now < end:
            sizes.append(size := viewer.size)
            viewer.note_sent(size)
            clock.now += round_trip + size / bytes_per_second
            viewer.note_drawn(size)
        return sizes

    return sizes_over


@pytest.mark.parametrize("round_trip", [0.0001, 0.15])
def test_a_fast_viewer_gets_the_largest_however_far_away_it_is(flood, round_trip):
    sizes = flood(2, Window(), round_trip=round_trip, bytes_per_second=50e6)

    assert set(sizes[3:]) == {LARGEST}


def test_a_viewer_that_has_slowed_down_is_left_little_to_draw(flood):
    viewer = Window()
    flood(1, viewer, round_trip=0.001, bytes_per_second=50e6)

    sizes = flood(5, viewer, round_trip=0.001, bytes_per_second=2e6)

    assert sizes[0] == LARGEST
    assert set(sizes[3:]) == {SMALLEST}


def test_output_that_never_fills_it_does_not_widen_it():
    viewer = Window()
    for _ in range(100):
        viewer.note_sent(SMALLEST // 2)
        viewer.note_drawn(SMALLEST // 2)

    assert viewer.size == SMALLEST
