"""The stand-in driver refuses what NVIDIA's does, or the clients' tests would prove little."""

import pytest
from installed import standin_driver
from sharing import ShareDaemon

from clients import in_process

PRELUDE = """
        from framework import attempt, call
        from ctypes import byref, c_int, c_size_t, c_void_p
"""


@pytest.fixture(scope="module")
def run():
    with ShareDaemon(device="cuda") as daemon:
        yield lambda code, **env: in_process(daemon, PRELUDE + code, standin_driver(**env))


def test_calls_fail_before_init_and_after_a_fork(run):
    code = """
        print(attempt("cuDeviceGetCount", byref(c_int())), attempt("cuInit", 0), flush=True)
        if os.fork() == 0:
            print(attempt("cuInit", 0), attempt("cuDeviceGetCount", byref(c_int())))
            sys.exit()
        os.wait()
    """
    assert run(code) == "3 0\n3 3\n"


def test_each_thread_has_a_stack_of_contexts(run):
    code = """
        import threading
        framework.set_device(1)
        call("cuCtxPushCurrent_v2", framework.retain(0))
        thread = threading.Thread(target=lambda: print(attempt("cuCtxSynchronize")))
        thread.start(), thread.join()
        for _ in range(3):
            context = c_void_p()
            call("cuCtxGetCurrent", byref(context))
            print(bool(context), framework.current_device(), attempt("cuCtxPopCurrent_v2", None))
    """
    assert run(code) == "201\nTrue 0 0\nTrue 1 0\nFalse None 201\n"


def test_last_release_voids_the_imports(run):
    code = """
        buffer = share(4)
        address = c_void_p(buffer.__cuda_array_interface__["data"][0])
        copy = lambda: attempt("cuMemcpyDtoH_v2", byref(c_int()), address, c_size_t(4))
        framework.set_device(0)
        for _ in range(3):
            print(copy(), attempt("cuDevicePrimaryCtxRelease_v2", 0))
        framework.set_device(0)
        print(copy())
    """
    assert run(code) == "0 0\n0 0\n709 201\n1\n"


def test_host_cannot_read_an_import(run):
    code = """
        buffer = share(4)
        memory = (ctypes.c_char * 16).from_address(buffer.__cuda_array_interface__["data"][0])
        print(error_of(lambda: os.write(os.pipe()[1], memory)))
    """
    assert run(code) == "OSError: [Errno 14] Bad address\n"


def test_waiting_breaks_a_capture(run):
    code = """
        framework.set_device(0)
        call("cuStreamBeginCapture_v2", None, 0)
        print(attempt("cuCtxSynchronize"), attempt("cuStreamEndCapture", None, byref(c_void_p())))
        print(attempt("cuCtxSynchronize"))
    """
    assert run(code) == "900 901\n0\n"
