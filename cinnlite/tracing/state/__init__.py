"""What a traced function reads and does besides array arithmetic.

Traced code never holds a mutable object of its caller's. It holds a proxy, each use of which is
recorded in a *script*: straight-line Python that runs on every call in place of the function.

    def step(self, g):                  if type(v1) is not Adam: return journal      guards
        self.t += 1                     v2 = v1.__dict__["t"]; v3 = v2 + 1           reads
        self.m = self.m * g / self.t    m, = kernel(v4, g, v3)
                                        v1.__dict__["t"] = v3; ...["m"] = m          stores

    world.py       the one place where a value enters the trace, and where stores are collected
    script.py      the script's text, and spelling.py: how it builds results and stored values
    proxy.py       proxies; containers.py, objects.py, functions.py and library.py handle their uses
    numbers.py     numbers that change from call to call
    journal.py     calls that cannot be repeated
    origins.py     which code is the user's and which is pure; values.py: what is a constant
    source.py      the user's source, rewritten where a proxy cannot see enough
"""
