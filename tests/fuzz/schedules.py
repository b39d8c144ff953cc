"""Random steps on a schedule."""

import cinnlite as cl
from cinnlite.schedules.placement.regions import Placement

FACTORS = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 16, 16, 32, 100]


class RandomSchedule:
    """Steps are drawn as a person might try them, without a look at whether they are legal.

    One counts as accepted if its own call returns and the schedule still builds after it.
    """

    def __init__(self, random, inputs, outputs, start):
        self.random, self.inputs, self.outputs = random, inputs, outputs
        self.schedule, self.tried, self.accepted = start, 0, 0

    def step(self):
        saved = self.schedule.to_json()
        stage = self.random.choice(self._stored())
        kind = self.random.choice(_ACTIONS)
        action = kind(self, stage)
        if action is None:
            return
        self.tried += 1
        try:
            action()
        except cl.ScheduleError:
            assert self.schedule.to_json() == saved, "a refused step changed the schedule"
            return
        try:
            if kind not in (split, prefetch):  # what `build` would refuse is refused here, sooner
                Placement.of(self.schedule._states[0])
            self.accepted += 1
        except cl.ScheduleError:
            self.schedule = cl.Schedule.from_json(saved, self.inputs, self.outputs)

    def _stored(self):
        return [stage for stage in self.schedule.stages if not stage._plan.inlined]

    def loop(self, stage, where=lambda loop: True):
        loops = list(filter(where, stage.loops))
        return self.random.choice(loops) if loops else None

    def readers(self, stage):
        """The stored stages that read `stage`, directly or through inlined ones."""
        direct = [other for other in self.schedule.stages if stage._stage in other._plan.sources]
        return [
            r for other in direct for r in (self.readers(other) if other._plan.inlined else [other])
        ]

    def hosts(self, stage):
        """Where `stage` is computed: each stage and loop around it, innermost first."""
        at = stage._plan.computed_at
        if at is None:
            return []
        host = next(other for other in self.schedule.stages if at in other.loops)
        return [(host, loop) for loop in host.loops[host.loops.index(at) :: -1]] + self.hosts(host)


def split(r, stage):
    return (loop := r.loop(stage)) and (lambda: stage.split(loop, r.random.choice(FACTORS)))


def tile(r, stage):
    if len(stage.loops) > 1:
        return lambda: stage.tile(*r.random.sample(stage.loops, 2), *r.random.choices(FACTORS, k=2))


def fuse(r, stage):
    pairs = [
        (a, b) for a, b in zip(stage.loops, stage.loops[1:], strict=False) if a.reduces == b.reduces
    ]
    return (lambda: stage.fuse(*r.random.choice(pairs))) if pairs else None


def reorder(r, stage):
    if len(stage.loops) > 1:
        return lambda: stage.reorder(
            *r.random.sample(stage.loops, r.random.randint(2, len(stage.loops)))
        )


def unroll(r, stage):
    if loop := r.loop(stage):
        return lambda: stage.unroll(loop)


def split_and_unroll(r, stage):
    if loop := r.loop(stage):
        return lambda: stage.unroll(stage.split(loop, r.random.choice([2, 3, 4, 8]))[1])


def vectorize(r, stage):
    if stage.loops and not any(stage._plan.mark(loop).kind == "vector" for loop in stage.loops):
        loop = stage.loops[-1] if r.random.random() < 0.5 else r.loop(stage)
        return lambda: stage.vectorize(loop, r.random.choice([None, None, 1, 2, 3]))


def parallel(r, stage):
    return (loop := r.loop(stage)) and (lambda: stage.parallel(loop))


def inline(r, stage):
    return (
        stage.compute_inline
        if r.readers(stage) and not any(k.reduces for k in stage.loops)
        else None
    )


def compute_at(r, stage):
    if readers := r.readers(stage):
        reader = r.random.choice(readers)
        places = [(reader, loop) for loop in reader.loops] + r.hosts(reader)
        return (lambda: stage.compute_at(*r.random.choice(places))) if places else None


def compute_with(r, stage):
    outputs = [other for other in r.schedule.stages if other._is_output or other._plan.partial]
    if stage._is_output and (others := [o for o in outputs if o._stage is not stage._stage]):
        other = r.random.choice(others)
        return (loop := r.loop(other)) and (lambda: stage.compute_with(other, loop))


def stream(r, stage):
    return stage.stream if stage._is_output and r.random.random() < 0.5 else None


def store_at(r, stage):
    if places := r.hosts(stage):
        return (
            stage.store_root
            if r.random.random() < 0.4
            else lambda: stage.store_at(*r.random.choice(places))
        )


def cache_read(r, stage):
    if stage._plan.sources:
        source = r.random.choice(stage._plan.sources)
        rank = len(source.axes)
        layout = [
            *range(rank),
            *((d, r.random.choice([2, 3, 8, 16])) for d in range(rank) if r.random.random() < 0.3),
        ]
        r.random.shuffle(layout)
        return lambda: stage.cache_read(cl.Tensor(source), r.random.choice([None, layout]))


def cache_write(r, stage):
    return stage.cache_write


def rfactor(r, stage):
    return (loop := r.loop(stage, lambda k: k.reduces)) and (lambda: stage.rfactor(loop))


def subtotal(r, stage):
    return stage.subtotal if any(loop.reduces for loop in stage.loops) else None


def fold_with(r, stage):
    kind = stage._plan.kind_of_fold
    others = [x for x in r.schedule.stages if x._plan.kind_of_fold == kind and x.name != stage.name]
    return (lambda: stage.fold_with(r.random.choice(others))) if kind and others else None


def prefetch(r, stage):
    if stage._plan.sources and (
        loop := r.random.choice([None, *stage.loops, *(k for _, k in r.hosts(stage))])
    ):
        return lambda: stage.prefetch(
            cl.Tensor(r.random.choice(stage._plan.sources)), loop, r.random.randint(1, 9)
        )


_ACTIONS = [
    *[split, vectorize, compute_at] * 4,
    *[reorder, inline, store_at, compute_with, rfactor, fuse] * 2,
    tile,
    unroll,
    split_and_unroll,
    parallel,
    cache_read,
    cache_write,
    prefetch,
    stream,
    subtotal,
    fold_with,
]
