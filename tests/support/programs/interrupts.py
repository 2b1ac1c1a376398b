"""Raises KeyboardInterrupt at each step of the Python client in turn."""

import itertools
import os
import sys
import threading

import tensorwell

PACKAGE = os.path.dirname(tensorwell.__file__)


def interrupt_at(step, call):
    """Whether the call got that far. A step is a line, or a function's entry or return."""
    steps, raised = itertools.count(), []

    def trace(frame, event, argument):
        if os.path.dirname(frame.f_code.co_filename) != PACKAGE:
            return None
        if event != "exception" and next(steps) == step:
            raised.append(True)
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
        assert not raised, f"the interrupt at step {step} was swallowed"
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return bool(raised)


def at_every_step(call, check, prepare=lambda: None):
    for step in itertools.count():
        prepare()
        interrupted = interrupt_at(step, call)
        for thread in threading.enumerate():
            if thread is not threading.current_thread():
                thread.join()
        check()
        if not interrupted:
            assert step > 50
            return


def on_another_thread(call):
    """It would hang if a lock had been left held."""
    results = []
    thread = threading.Thread(target=lambda: results.append(call()), daemon=True)
    thread.start()
    thread.join(60)
    assert results
