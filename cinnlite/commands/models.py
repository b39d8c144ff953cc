"""An ONNX file as what a command works on."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from os.path import exists, expanduser
from typing import Any

import cinnlite as cl
from cinnlite.commands.examples import Examples, UsageError


def is_model(subject: str) -> bool:
    return subject.strip().lower().endswith(".onnx")


def loaded(subject: str, examples: Examples, target: str = "host") -> tuple[Any, dict[str, Any]]:
    """The model, and its inputs by name. One of a fixed shape needs no example."""
    if find_spec("onnx") is None:
        raise UsageError('a model needs the extra: pip install "cinnlite[onnx]".')
    if not exists(path := expanduser(subject.strip())):
        raise UsageError(f"there is no file {subject}.")
    model = import_module("cinnlite.onnx").load(path, target=target)
    feed = model._feed(examples.args, examples.kwargs)
    for x in (x for x in model.get_inputs() if x.name not in feed):
        if not all(type(n) is int for n in x.shape):
            raise UsageError(f"give an example of the input {x.name!r}: {x.dtype}{x.shape}.")
        feed[x.name] = examples.array(x.shape, x.dtype)
    return model, model._arrays(feed)


def rivals(subject: str, feed: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    """ONNX Runtime with as many threads, if it is installed."""
    if find_spec("onnxruntime") is None:
        return {}
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = cl.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between our turns
    try:
        session = runtime.InferenceSession(expanduser(subject.strip()), options)
    except Exception as error:  # its classes have no base of their own
        raise cl.Error(f"ONNX Runtime cannot load it, so use --alone: {error}") from None
    return {"onnxruntime": lambda: session.run(None, feed)}
