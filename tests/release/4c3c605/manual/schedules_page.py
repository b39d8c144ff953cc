import cinnlite as cl

n = cl.var("n")
a, b = cl.placeholder((n, n), name="a"), cl.placeholder((n, n), name="b")
r = cl.reduce_axis(n, name="k")
c = cl.compute((n, n), lambda i, j: cl.sum(a[i, r] * b[r, j], axis=r), name="c")

s = cl.Schedule([a, b], c)  # plain: each stage is a serial loop nest of its own
i, j, k = s[c].loops  # outermost first, reduction loops last
io, jo, ii, ji = s[c].tile(i, j, 6, 16)
s[c].reorder(jo, io, k, ii, ji)
s[c].unroll(ii)
s[c].vectorize(ji)
s[c].parallel(jo)
panel = s[c].cache_read(b, layout=[1, 0, (1, 16)])
s[panel].compute_at(c, jo)
s[panel].vectorize(s[panel].loops[-1])
print(s)
gemm = cl.build(s, name="gemm")

print(s.as_python())  # source that rebuilds `s` from `cl` and the tensors, by their names
s.save("gemm.json")
again = cl.Schedule.load("gemm.json", [a, b], c)
assert str(again) == str(s)
