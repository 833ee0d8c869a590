"""Seeded runs of every `Store` method against a dict."""

from collections import Counter
from random import Random

import pytest

from duebell_storage.protocol import Query
from duebell_storage.records import TIMER_OF, QueueSettings, State, Successor
from tests.storage.stores import KINDS, commit, counts, event, everything, open_kind, put, reload, undo

IDS = [f"e{number:02}" for number in range(30)]
STATES = [State.SCHEDULED] * 6 + [State.LEASED, State.DONE] * 2 + list(State)
TAGS = [None, None, "a", "b"]


class Run:
    def __init__(self, store, seed):
        self.store, self.random = store, Random(seed)
        self.events, self.committed = {}, {}

    def new_event(self, id):
        choose, time_ms = self.random.choice, self.random.randrange
        payload = choose(['"small"', '"small"', f'"{"m" * 1100}"', f'"{"L" * 1300}{time_ms(99)}"'])
        later = choose([None] * 5 + [Successor(due_ms=1, key="k", payload=payload, tags=("b",))])
        tags = choose([(), ("a",), ("a", "b")])
        return event(
            id, time_ms(20), choose(STATES), timer_ms=time_ms(20), payload=payload, tags=tags, next=later
        )

    def matching(self, states, tag=None):
        found = [e for e in self.events.values() if e.state in states and tag in (None, *e.all_tags())]
        return sorted(found, key=lambda e: (e.due_ms, e.id))

    async def write(self):
        ids = self.random.sample(IDS, self.random.randint(1, 10))
        written, deleted = [self.new_event(id) for id in ids[:7]], ids[7:]
        await put(self.store, *written, deleting=deleted)
        self.events = {id: e for id, e in self.events.items() if id not in deleted}
        self.events |= {e.id: e for e in written}

    async def take(self):
        state, until_ms, limit = (
            self.random.choice(STATES),
            self.random.randrange(25),
            self.random.randint(1, 6),
        )
        timer_of = TIMER_OF[state]
        due = sorted(
            (e for e in self.matching([state]) if timer_of(e) <= until_ms), key=lambda e: (timer_of(e), e.id)
        )
        taken = await self.store.take("q", state, until_ms=until_ms, limit=limit)
        assert await self.store.load_documents(taken) == due[:limit]
        if self.random.random() < 0.15:
            await self.undo()
            return
        kept = self.random.randint(0, len(taken))
        self.store.put_back("q", taken[kept:])
        changed = {e.id: self.new_event(e.id) for e in taken[:kept]}
        self.events |= changed
        self.store.stage("q", {e.id: e for e in taken}, changed)
        if waiting := self.matching([state]):
            assert self.store.first_timer_ms("q", state) <= min(map(timer_of, waiting))

    async def query(self):
        states, tag = set(self.random.sample(STATES, 3)), self.random.choice(TAGS)
        start = (self.random.randrange(10), self.random.choice(IDS))
        until_ms, limit = self.random.randrange(5, 25), self.random.randint(1, 5)
        query = Query(states=sorted(states), tag=tag, start=start, until_ms=until_ms, limit=limit)
        found = [e for e in self.matching(states, tag) if start <= (e.due_ms, e.id) and e.due_ms <= until_ms]
        page, following = await self.store.query("q", query)
        assert await self.store.load_documents(page) == found[:limit]
        assert following == next(((e.due_ms, e.id) for e in found[limit:]), None)
        if of_all_times := self.matching(states, tag):
            assert await self.store.last_due_ms("q", sorted(states), tag=tag) >= of_all_times[-1].due_ms

    async def count(self):
        times, until_ms = [e.due_ms for e in self.matching([State.SCHEDULED])], self.random.randrange(20)
        assert await counts(self.store) == Counter(e.state for e in self.events.values())
        assert await self.store.count_due("q", until_ms=until_ms, limit=5) == min(
            5, sum(ms <= until_ms for ms in times)
        )
        assert await self.store.first_due_ms("q") == min(times, default=None)
        assert await self.store.backlogs(["q"], until_ms=until_ms, limit=5) == {
            "q": (min(times, default=None), min(5, sum(ms <= until_ms for ms in times)))
        }

    async def load(self):
        ids = self.random.sample(IDS, 8)
        found = await self.store.load_documents(list((await self.store.load("q", ids)).values()))
        assert {e.id: e for e in found} == {id: self.events[id] for id in ids if id in self.events}

    async def commit(self):
        await commit(self.store)
        self.committed = dict(self.events)

    async def undo(self):
        await undo(self.store)
        self.events = dict(self.committed)

    async def reload(self):
        await reload(self.store)
        self.events = dict(self.committed)


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 12))])
@pytest.mark.parametrize("kind", KINDS)
async def test_a_store_agrees_with_a_dict(kind, seed, request, tmp_path):
    async with open_kind(kind, request, tmp_path) as store:
        store.stage_queue("q", QueueSettings(once=True))
        await commit(store)
        run = Run(store, seed)
        weights = {run.write: 20, run.take: 20, run.query: 15, run.count: 8, run.load: 8}
        weights |= {run.commit: 15, run.undo: 5, run.reload: 1}
        for step in run.random.choices(
            list(weights), list(weights.values()), k=100 if kind == "postgres" else 400
        ):
            await step()
        await run.commit()
        await run.reload()
        assert await everything(store) == run.matching(State)
