import cinnlite as cl
from cinnlite import pe

scores = cl.placeholder((cl.var("rows"), cl.var("classes")), "float32", name="scores")
e = pe.exp(scores - pe.reduce_max(scores, axis=-1, keepdims=True))
p = pe.divide(e, pe.reduce_sum(e, axis=-1, keepdims=True), name="probabilities")
cl.build([scores], p, name="softmax").export("out")

cl.build([scores], p, name="softmax", target="neon").export("arm")
