from random import Random

import pytest

from duebell_storage.heap import DueHeap


def is_compact(heap):
    return len(heap._entries) <= 2 * len(heap) + 64


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_sorting_a_dict(seed):
    random, heap, times = Random(seed), DueHeap(), {}
    for _ in range(1500):
        id, time_ms, count = f"e{random.randrange(30)}", random.randrange(20), random.randrange(4)
        ordered = sorted((ms, id) for id, ms in times.items())
        due = [id for ms, id in ordered if ms <= time_ms]
        assert (sorted(heap), heap.count_due(time_ms)) == (sorted(times), len(due))
        match random.choices(["put", "add", "discard", "first", "pop", "keep"], [200, 20, 20, 2, 3, 1])[0]:
            case "put":
                heap.put(id, time_ms)
                times[id] = time_ms
            case "add" if id not in times:
                heap.add_new([(time_ms, id)])
                times[id] = time_ms
            case "discard":
                heap.discard(id)
                times.pop(id, None)
            case "first":
                assert heap.first_ms() == min(times.values(), default=None)
            case "pop":
                assert heap.pop_due(time_ms, count) == due[:count]
                times = {id: ms for id, ms in times.items() if id not in due[:count]}
            case "keep" if len(times) > count:
                assert heap.keep_first(count) == ordered[count]
                times = {id: ms for ms, id in ordered[:count]}
    assert heap.pop_due(20) == sorted(times, key=lambda id: (times[id], id))


def test_stale_entries_are_bounded_through_moves_removals_and_pops():
    heap = DueHeap()
    for step in range(1000):
        heap.put(f"e{step % 10}", step)
        assert is_compact(heap)
    for take in (heap.discard, lambda _: heap.pop_due(0, 1)):
        for time_ms in (5000, 0):
            for number in range(300):
                heap.put(f"x{number}", time_ms)
        for number in range(300):
            take(f"x{number}")
            assert is_compact(heap)
    assert len(heap) == 10


def test_a_rebuild_is_rare_enough_to_cost_a_constant_for_each_call(monkeypatch):
    heap, rebuilt, rebuild = DueHeap(), [], DueHeap._rebuild
    monkeypatch.setattr(DueHeap, "_rebuild", lambda self: (rebuilt.append(len(self)), rebuild(self)))
    for step in range(5000):
        heap.put(f"e{step % 500}", step + 1)
        heap.discard("absent")
        heap.pop_due(0)
    assert 0 < sum(rebuilt) <= 5000
