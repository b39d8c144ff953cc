"""Random programs with state, run plainly and jitted: `python -m tests.tracing.stateful 0 2000`.

Each is called several times, and its state is changed between the calls. After each call the two
sides must have the same results and state, bit for bit, and share the same objects and memory.
"""

import linecache
import random
import re
import sys
import warnings
from collections import Counter
from textwrap import indent

import numpy as np

import cinnlite as cl
from tests.tracing.compare import outcome, snapshot

CALLS = 6
#: The refusals that the manual lists and that these programs can meet.
ALLOWED = {"an overlap": "and it overlaps", "a bad index in try": "to `try`"}

TEMPLATE = """
import contextlib, copy, dataclasses, random, types
from collections import Counter, OrderedDict, defaultdict, deque
import numpy as np

G, W = 2, np.array([1.0, 0, 2])
config = types.ModuleType("config")
config.n = 1

class Base:
    shared = 1

    def bump(self, by):
        self.n += by
        return self.n

@dataclasses.dataclass(eq=False)
class Box(Base):
    n: float
    v: np.ndarray
    next: object = None
    items: list = dataclasses.field(default_factory=lambda: [1, 2])

    def bump(self, by):
        return super().bump(by) + self.shared

    @property
    def twice(self):
        return 2 * self.n

    @twice.setter
    def twice(self, value):
        self.n = value // 2

class Slotted:
    __slots__ = ("n", "v")

def make():
    a, b, s = Box(1, W + 1), Box(0.5, W + 2), Slotted()
    s.n, s.v, a.next, b.next = 3, W + 3, b, b
    count, held, log = 0, W + 4, []
    numbers, arrays, recent, seen = [2, 0.25, 1], [W + 5, W + 6], deque([1], 3), {{1}}
    table, ordered, tally = {{"p": 1, "q": 2.0}}, OrderedDict(p=1, r=3), Counter(p=1)
    groups, weights, options = defaultdict(list), {{"w": W + 7}}, {{"n": 1, "v": W + 8}}
    rng, dice = np.random.default_rng(0), random.Random(0)

    @contextlib.contextmanager
    def raised():
        s.n += 1
        try:
            yield
        finally:
            s.n -= 2

    def each(items):
        for item in list(items)[:3]:
            a.n += 1
            yield item

{functions}
    helper.calls = 0

    def state():
        return (G, W, config.n, Base.shared, helper.calls, a, b, s, count, held, log, numbers,
            arrays, recent, seen, table, ordered, tally, groups, weights, options, rng,
            hash(dice.getstate()[1]))

    return step, change, state, (a, b), options
"""
PARAMETERS = "box, x, k, rate, given"
CELLS = """a, b, s, log, numbers, arrays, recent, seen, table, ordered, tally, groups, weights,
    rng, dice, raised, each, helper"""

#: Each `<name>` stands for a random choice from the rule of that name, and `<:>` for a block.
RULES = {
    "int": "0 ; 1 ; 2 ; 3 ; -1",
    "key": "'p' ; 'q' ; 'r'",
    "box": "a ; b ; box ; a.next ; box.next",
    "list": "numbers ; numbers ; <box>.items ; groups[<key>]",
    "dict": "table ; ordered ; tally",
    "place": """<box>.n ; <box>.n ; s.n ; G ; count ; Base.shared ; config.n ; helper.calls
        <box>.twice ; <dict>['p'] ; <dict>[<key>] ; <list>[0] ; <list>[-1] ; recent[-1]
        vars(<box>)['n']""",
    "number": """<place> ; <place> ; <place> ; <place> ; <int> ; 0.5 ; k ; given['n']
        (<number> + <number>) ; (<number> * <int>) ; (<number> % 3) ; (6 // <place>)
        len(<list>) ; len(<dict>) ; len(seen) ; sum(<list>) ; sum(recent) ; sum(<dict>.values())
        max(<number>, <number>) ; abs(<number>) ; int(<number>) ; <dict>.get(<key>, <int>)
        getattr(<box>, 'extra', <int>) ; <box>.bump(<int>) ; <box>.shared ; <list>[k] ; <list>[1]
        int(rng.integers(3)) ; dice.randrange(3) ; sum(n * <place> for n in each(<list>))
        (lambda: <number>)() ; (<number> if <test> else <number>)""",
    "test": """<number> > <int> ; <number> % 2 ; <list> ; <dict> ; <key> in <dict> ; k in seen
        <number> in <list> ; <box> is <box> ; <list> is <list> ; <list> == <list> ; <held> is <held>
        hasattr(<box>, 'extra') ; isinstance(<number>, int) ; type(<number>) is float
        dice.random() < 0.5""",
    "held": """<box>.v ; <box>.v ; s.v ; W ; held ; arrays[0] ; arrays[-1] ; weights['w']
        given['v']""",
    "read": "<held> ; <held> ; x",
    "array": """<read> ; <read> + <read> ; <read> * <number> ; <read> - rate ; <read>[::-1]
        <read>.copy() ; np.zeros(3) ; np.asarray(<read>) ; <read> + rng.random(3)""",
    "plain": """<place> = <number> ; <place> += <number> ; <place> += 1 ; <place> -= 0.5
        <place>, <place> = <number>, <number> ; given['n'] += 1 ; log.append(<number>)
        log.append(f"{<number>}") ; <list>.append(<number>) ; <list>.append(<number>) ; <list>.pop()
        <list>.insert(0, <number>) ; <list>.extend(<list>[:2]) ; <list>.sort() ; <list>.reverse()
        <list>[1:] = [<number>] ; <box>.items = <list> ; <box>.items += [<number>]
        <box>.items = <list> + [<number>] ; <box>.items = [<int>] + <list> ; del <list>[0]
        recent.append(<number>) ; recent.rotate() ; recent.appendleft(<number>)
        seen.add(int(<number>)) ; seen.discard(k) ; <dict>[<key>] = <number>
        <dict>.pop(<key>, None) ; del <dict>[<key>] ; <dict>.setdefault(<key>, <number>)
        <dict>.update(q=<number>) ; table[int(<number>)] = <number> ; ordered.move_to_end(<key>)
        <box>.extra = <number> ; del <box>.extra ; <box>.shared = <number> ; <box>.next = <box>
        <box>.next = copy.copy(<box>) ; log.append(<box>) ; log.append(dict(<dict>))
        log.append([<list>, list(<list>)]) ; <held> = <read> ; <held>, <held> = <held>, <held>
        arrays.append(<read>) ; arrays.reverse()""",
    "work": """<held> = <array> ; <held> = <array> ; <held> += <array> ; <held> *= <number>
        <read>[<int>] = <number> ; <read>[1:] = <read>[:-1] ; np.add(<read>, 1, out=<read>)
        arrays.append(<array>) ; log.append(<read>.max()) ; log.append(<read>[k])
        log.append(<read>[np.array([0, k])]) ; <box>.next = Box(<number>, <array>, <box>)
        <box>.next = dataclasses.replace(<box>, v=<array>) ; s.v = copy.deepcopy(<read>)""",
    "compound": """if <test>:<:> ; if <test>:<:>else:<:> ; if <test>:<:>else:<:>
        for _ in each(<list>):<:> ; for _ in range(k):<:> ; with raised():<:>
        try:<:>except (LookupError, AttributeError, ZeroDivisionError):<:> ; try:<:>finally:<:>
        if <test>: raise ValueError(<number>) ; if <test>: return <result>""",
    "result": """None ; <number> ; <read> ; <box> ; <list> ; (<number>, <read>)
        {'n': [<number>], 'all': <dict>} ; <read>[1:]""",
}


class Writer:
    """At most `work` statements compute with arrays, as kernels take time to build."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.work, self.calls_helper = self.rng.choice([0, 1, 1, 2, 3]), False

    def expand(self, name, depth=0):
        if name == ":":
            return "\n" + indent(self.block(self.rng.randint(1, 2), depth + 1), "    ")
        choices = re.split(r" ; |\n\s*", RULES[name].strip())
        if name == "number" and depth > 3:
            choices = choices[:8]
        chosen = self.rng.choice(choices)
        return re.sub(r"<(\w+|:)>", lambda found: self.expand(found[1], depth + 1), chosen)

    def statement(self, depth):
        chance = self.rng.random()
        if chance < 0.35 and self.work:
            self.work -= 1
            return self.expand("work")
        if chance > 0.9 and self.calls_helper:
            return f"log.append(helper({PARAMETERS}))"
        return self.expand("compound" if 0.5 < chance < 0.75 and depth < 3 else "plain", depth)

    def block(self, length, depth=0):
        return "".join(self.statement(depth).rstrip() + "\n" for _ in range(length))

    def function(self, name, body, parameters=PARAMETERS):
        body = f"global G, W\nnonlocal count, held\n{body}"
        return f"def {name}({parameters}):\n{indent(body, '    ')}\n"

    def program(self):
        text = ""
        for name, most in [("helper", 2), ("other", 1), ("step", 6)]:
            self.calls_helper = name == "step"
            body = self.block(self.rng.randint(1, most))
            if name == "step":
                text += self.function(name, f"{body}return {self.expand('result')}\n")
            else:  # the two have the same cells, so that one can take the other's code
                text += self.function(name, f"if k is None: ({CELLS})\n{body}")
        self.work, self.calls_helper, body = 99, False, ""
        for call in range(1, CALLS):
            changes = self.block(self.rng.randint(0, 2), depth=3) or "pass\n"
            if self.rng.random() < 0.05:
                changes += "helper.__code__ = other.__code__\n"
            body += f"if call == {call}:\n{indent(changes, '    ')}"
        text += self.function("change", body, f"call, {PARAMETERS}")
        return TEMPLATE.format(functions=indent(text, "    "))


def history(seed, text, jit, refusals):
    """The state after each call. A refused call must change nothing, and is then made plainly."""
    file, names, rng = f"<program {seed}>", {"__name__": "program"}, random.Random(seed)
    if seed % 4:
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec", dont_inherit=True), names)
    step, change, state, boxes, options = names["make"]()
    jitted, kept, states = jit(step), [], []
    for call in range(CALLS):
        x = np.array([3.0, -1, 4]) + call
        arguments = rng.choice(boxes), x, rng.choice([1, 1, 1, 2, 3]), call / 4, options
        outcome(change, call, *arguments)
        before = snapshot((state(), kept, x))
        try:
            result = outcome(jitted, *arguments)
        except cl.TraceError as error:
            reasons = [reason for reason, words in ALLOWED.items() if words in str(error)]
            assert reasons and str(error).startswith(file), f"call {call}: {error}"
            assert snapshot((state(), kept, x)) == before, f"call {call} is refused too late"
            refusals += reasons
            result = outcome(step, *arguments)
        kept.append((x, result))
        states.append(snapshot((state(), kept)))
    linecache.cache.pop(file, None)
    return states


def check(seed):
    """Gives "agreed", or why a call was refused."""
    text, refusals = Writer(seed).program(), []
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("error", ".* has run as plain Python")
            expected = history(seed, text, lambda step: step, [])
            got = history(seed, text, cl.jit, refusals)
        for call in range(CALLS):
            assert got[call] == expected[call], f"call {call} differs"
    except Exception as error:
        error.add_note(f"in program {seed}:\n{text[text.index('    def helper') :]}")
        raise
    return f"refused for {refusals[0]}" if refusals else "agreed"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for verdict, programs in Counter(map(check, range(first, first + count))).most_common():
        print(programs, verdict)
