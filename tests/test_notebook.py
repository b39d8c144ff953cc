from xml.etree import ElementTree

import numpy as np

import cinnlite as cl
from cinnlite import pe, vector

NAME = '</pre><script>alert("&amp;")</script>'


def test_kernels_and_schedules_show_their_text_and_no_name_becomes_html():
    x = cl.placeholder(cl.var(NAME), name=NAME)
    f = cl.build([x], pe.add(x, 1, name=f"<b>{NAME}"), name=NAME)
    s = f.schedule
    for thing, texts in ((f, [f.explain(), f.source]), (s, [str(s), s.as_python()])):
        page = ElementTree.fromstring(thing._repr_html_())
        assert [node.tag for node in page.iter()] == [
            *["div", "code", "b"],
            *["details", "summary", "pre"] * 2,
        ]
        assert [node.text for node in page.iter("pre")] == texts
        assert page.find("code/b").text == repr(thing)[1:-1] and NAME in texts[0]


def test_a_vector_kernel_shows_its_c():
    f = vector.jit(lambda x: vector.adds(x, x, 1, 8)).kernel(np.zeros(8, "float32"))
    assert [node.text for node in ElementTree.fromstring(f._repr_html_()).iter("pre")] == [
        f.explain(),
        f.source,
    ]
