"""How the C and Python clients treat CUDA: which GPU, contexts, graph captures and forks.

The stand-in driver numbers the two GPUs backwards, so a client's cuda:0 is the daemon's cuda:1.
"""

import os
from types import SimpleNamespace

import pytest
from harness import BUILD
from installed import standin_driver
from sharing import ShareDaemon

from clients import OK, UNAVAILABLE, in_process, probe, succeed

# By the daemon's ordinal.
UUIDS = ["GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"]
NOT_LOADED, NOT_INITIALISED, NO_CONTEXT = -2, -1, 0  # see inspect_cuda in probe.c
GPU_PAGE = 2 << 20


@pytest.fixture(scope="module")
def gpus():
    with ShareDaemon("--max-shared-bytes", 3 * GPU_PAGE, device="cuda") as daemon:
        yield daemon


@pytest.fixture
def spy(tmp_path):
    log = tmp_path / "log"
    return SimpleNamespace(env=standin_driver(SPY_LOG=log), events=lambda: log.read_text().split())


def driver_on_the_path():
    """It can be loaded, but is not yet."""
    return os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests" / "driver")}


# ---- Which GPU ----

CHOICES = pytest.mark.parametrize(
    ("offered", "visible", "current", "expected"),
    [
        ("cuda", "1,0", None, 1),
        ("cuda", "0,1", None, 0),
        ("cuda", "1,0", 1, 0),
        ("cuda", "0,1", 1, 1),
        ("cuda", "1", None, 1),
        ("cuda:0", "1,0", 0, 0),  # the daemon lacks the current one
    ],
)


@CHOICES
def test_c_gets_its_own_gpu(offered, visible, current, expected):
    steps = [] if current is None else [f"set-device {current}"]
    for device in ("", "", "&device=auto", "&device=cuda"):
        steps += f"share shape=4{device}", "dump", "release"
    with ShareDaemon(device=offered) as daemon:
        env = standin_driver(STANDIN_VISIBLE_GPUS=visible)
        data, results = probe(f"connect {daemon.socket}", *steps, env=env)
        assert data == daemon.get("shape=4").body * 4
    placed = [(each.device, each.gpu_uuid) for each in results if each.gpu_uuid]
    assert placed == [(f"cuda:{expected}", UUIDS[expected])] * 8


@pytest.mark.slow
@CHOICES
def test_python_gets_its_own_gpu(offered, visible, current, expected):
    code = f"""
        current = {current}
        if current is not None:
            framework.set_device(current)
        for device in (None, None, "auto", "cuda"):
            print(share(4, device=device).gpu_uuid)
        assert framework.current_device() == current
    """
    with ShareDaemon(device=offered) as daemon:
        output = in_process(daemon, code, standin_driver(STANDIN_VISIBLE_GPUS=visible))
    assert output.split() == [UUIDS[expected]] * 4


def test_each_python_thread_gets_its_own_gpu(gpus):
    code = """
        import threading
        def work(ordinal):
            framework.set_device(ordinal)
            both_are_set.wait()
            found[ordinal] = {share(4).device for _ in range(20)}
        both_are_set, found = threading.Barrier(2), [None, None]
        threads = [threading.Thread(target=work, args=[ordinal]) for ordinal in (0, 1)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(found)
    """
    assert in_process(gpus, code, standin_driver()) == "[{'cuda:0'}, {'cuda:1'}]\n"


def test_pytorch_is_asked_only_once_it_has_started_cuda(gpus):
    code = """
        from types import SimpleNamespace
        share(4).close()
        assert "torch" not in sys.modules
        cuda = SimpleNamespace(is_initialized=lambda: False, current_device=lambda: 1 / 0)
        sys.modules["torch"] = SimpleNamespace(cuda=cuda)
        print(share(4).device)
        cuda.is_initialized, cuda.current_device = lambda: True, lambda: 1
        print(share(4).device)
        framework.set_device(0)  # as PyTorch leaves it after a `with torch.cuda.device(0)`
        print(share(4).device)
    """
    assert in_process(gpus, code, standin_driver()).split() == ["cuda:0", "cuda:1", "cuda:1"]


@pytest.mark.parametrize(("offered", "device"), [("cpu", "auto"), ("cuda", "cpu")])
def test_cpu_buffer_needs_no_cuda(offered, device):
    code = f"""
        with share(4, device="{device}") as buffer:
            buffer.refill()
        print(buffer.gpu_uuid, framework.is_loaded())
        print(framework.attempt("cuDeviceGetCount", None))
        share(4, device="{device}")
        print(framework.attempt("cuDeviceGetCount", None))
    """
    with ShareDaemon(device=offered) as daemon:
        steps = f"connect {daemon.socket}", f"share shape=4&device={device}", "dump", "inspect"
        for env, state in ((driver_on_the_path(), NOT_LOADED), (standin_driver(), NOT_INITIALISED)):
            _, info = succeed(*steps, env=env)
            assert (info.contexts, info.gpu_uuid) == (state, "")
        assert in_process(daemon, code, driver_on_the_path()) == "None False\n3\n3\n"


def test_asking_makes_no_context(gpus):
    steps = f"connect {gpus.socket}", "share shape=4", "inspect"
    assert succeed(*steps, env=driver_on_the_path())[1].contexts == NO_CONTEXT
    code = """
        buffer = share(4)
        print(framework.active_contexts(), framework.current_device())
    """
    assert in_process(gpus, code, driver_on_the_path()) == "[0] None\n"


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("language", ["c", "python"])
def test_extra_round_trip_only_until_cuda_runs(gpus, spy, language, running):
    if language == "c":
        steps = ["set-device 0"] * running + ["share shape=4", "release"] * 2
        succeed(f"connect {gpus.socket}", *steps, env=spy.env)
    else:
        in_process(gpus, "framework.set_device(0);" * running + "share(4); share(4)", spy.env)
    requests = [event for event in spy.events() if event in ("ask", "share")]
    assert requests == ["ask"] * (not running) + ["share", "share"]


def test_client_with_no_gpu_is_told_so(gpus):
    env = standin_driver(STANDIN_VISIBLE_GPUS="")
    _, (_, shared, mapped) = probe(f"connect {gpus.socket}", "share shape=4", "dump", env=env)
    assert (shared.status, mapped.status) == (OK, UNAVAILABLE)
    message = "cuInit failed: no CUDA-capable device is detected (CUDA error 100)"
    assert mapped.message == message
    output = in_process(gpus, "print(error_of(lambda: share(4)), held())", env)
    assert output == f"UnavailableError: {message} 0\n"


# ---- Naming a GPU ----


@pytest.mark.parametrize("ordinal", [0, 1])
def test_uuid_names_the_same_gpu_on_both_sides(gpus, ordinal):
    uuid, connect = UUIDS[ordinal], f"connect {gpus.socket}"
    for device in (f"cuda:{ordinal}", uuid):
        _, info = succeed(connect, f"share shape=4&device={device}", "dump", env=standin_driver())
        assert (info.gpu_uuid, info.device, info.gpu) == (uuid, f"cuda:{ordinal}", 1 - ordinal)
    code = f"""
        buffer = share(4, device="{uuid}")
        print(buffer.gpu_uuid, buffer.device)
    """
    assert in_process(gpus, code, standin_driver()).split() == [uuid, f"cuda:{1 - ordinal}"]


def test_warning_when_the_numbers_differ(gpus):
    code = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            share(4, device="CUDA:0").close()
        for warning in caught:
            print(warning.filename, warning.message)
        warnings.simplefilter("error")
        try:
            share(4, device="cuda:0").close()
        except UserWarning:
            print(held())
    """
    assert in_process(gpus, code, standin_driver(STANDIN_VISIBLE_GPUS="0,1")) == ""
    assert in_process(gpus, code, standin_driver()) == (
        '<string> device="cuda:0" is the daemon\'s number for the GPU that this process calls '
        f'cuda:1. Write device="{UUIDS[0]}" for that GPU, device="{UUIDS[1]}" for this '
        "process's cuda:0, or leave device out for the current GPU.\n0\n"
    )


def test_refill_takes_any_name_of_the_buffers_gpu(gpus):
    code = f"""
        buffer = share(4)
        address = buffer.__cuda_array_interface__["data"][0]
        for seed, device in enumerate([buffer.device, buffer.gpu_uuid, "cuda:1", buffer.device]):
            for changes in (dict(device=device), dict()):
                buffer.refill(seed=seed + 1, **changes)
                assert framework.read(0, address, 16) == client.tensor(4, seed=seed + 1).tobytes()
        for device in ("{UUIDS[0]}", "cpu"):
            print(error_of(lambda: buffer.refill(device=device)).split(":")[0])
    """
    assert in_process(gpus, code, standin_driver()).split() == ["SpecError"] * 2


# ---- Contexts, finalizers and graph captures ----


def test_context_outlasts_the_last_buffer(gpus):
    steps = f"connect {gpus.socket}", "share shape=4", "dump", "release", "disconnect", "inspect"
    assert succeed(*steps, env=standin_driver())[1].contexts == 0b01
    code = """
        for _ in range(3):
            share(4).close()
        print(framework.active_contexts())
        framework.call("cuDevicePrimaryCtxRelease_v2", 0)  # it was retained just once
        print(framework.active_contexts())
    """
    assert in_process(gpus, code, standin_driver()) == "[0]\n[]\n"


def test_c_shares_again_after_a_device_reset(gpus):
    use = "share shape=4", "dump", "release"
    data, _ = succeed(f"connect {gpus.socket}", *use, "reset-device 0", *use, env=standin_driver())
    assert data == gpus.get("shape=4").body * 2


@pytest.mark.parametrize(
    ("call", "events"),
    [
        ("tensorwell.collect()", []),
        ("share(4)", ["share"]),
        ("kept.refill()", ["synchronize", "refill"]),
        ("kept.close()", ["synchronize", "close", "release"]),
    ],
)
def test_finalizers_leave_a_capture_whole(gpus, spy, call, events):
    code = f"""
        import gc, threading
        gc.disable()
        framework.set_device(0)
        kept, view, cycle = share(4), share(4).__dlpack__(), [share(4)]
        cycle.append(cycle)
        with framework.graph_capture():
            del view, cycle
            thread = threading.Thread(target=gc.collect)
            thread.start(), thread.join()
        assert held() == {3 * GPU_PAGE}
        {call}
    """
    in_process(gpus, code, spy.env)
    assert spy.events() == ["share"] * 3 + ["synchronize", "close", "release"] * 2 + events


def test_cpu_buffers_can_be_used_during_a_capture(gpus):
    code = """
        framework.set_device(0)
        share(4)
        with framework.graph_capture(), share(4, device="cpu") as buffer:
            buffer.refill()
        print(held())
    """
    assert in_process(gpus, code, standin_driver()) == f"{GPU_PAGE}\n"


def test_close_during_a_capture_keeps_the_buffer_for_later(gpus):
    code = """
        framework.set_device(0)
        buffer = share(4)
        def capture():
            with framework.graph_capture():
                buffer.close()
        print(error_of(capture), held())
        buffer.close()
        print(held())
    """
    output = in_process(gpus, code, standin_driver())
    assert output == f"AssertionError: cuStreamEndCapture gave 901 {GPU_PAGE}\n0\n"


def test_close_frees_at_once_and_dropping_fits_the_budget(gpus):
    code = f"""
        share(4).close()
        print(held())
        for _ in range(20):
            share({3 * GPU_PAGE}, dtype="uint8", dist="constant", value=1)
        print(held())
    """
    assert in_process(gpus, code, standin_driver()) == f"0\n{3 * GPU_PAGE}\n"


# ---- Forks ----


def names_fork_and_the_way_out(message):
    return all(word in message for word in ("forked", "spawn", "cpu"))


def test_c_child_leaves_its_parents_gpu_buffer_alone(gpus, spy):
    parent = f"connect {gpus.socket}", "share shape=4", "dump", "fork"
    child = "dump", "refill shape=4&seed=1", "release", "exit"
    data, results = probe(*parent, *child, "dump", "release", env=spy.env)
    assert [each.status for each in results] == [OK] * 4 + [UNAVAILABLE] * 2 + [OK] * 4
    assert all(names_fork_and_the_way_out(each.message) for each in results[4:6])
    assert data == gpus.get("shape=4").body * 2
    assert spy.events() == ["ask", "share", "synchronize", "close", "release"]


@pytest.mark.parametrize("start", [["set-device 0"], ["share shape=4", "dump", "release"]])
def test_c_child_has_only_the_cpu(gpus, spy, start):
    on_gpu = "share shape=4", "dump", "release"
    on_cpu = "share shape=5&device=cpu", "dump", "release"
    steps = f"connect {gpus.socket}", *start, "fork", *on_gpu, *on_cpu, "exit"
    data, results = probe(*steps, env=spy.env)
    (failed,) = [each for each in results if each.status != OK]
    assert failed is results[len(start) + 3] and failed.status == UNAVAILABLE
    assert names_fork_and_the_way_out(failed.message)
    assert data.endswith(gpus.get("shape=5").body)
    assert spy.events().count("release") == 2 + start.count("release")


def test_child_forked_before_cuda_starts_has_the_gpu(gpus):
    steps = f"connect {gpus.socket}", "share shape=4&device=cpu", "swap", "fork", "share shape=4"
    data, results = probe(*steps, "dump", "release", "exit", env=standin_driver())
    assert (data, results[5].gpu) == (gpus.get("shape=4").body, 0)
    code = """
        share(4, device="cpu")
        if os.fork() == 0:
            print(share(4).device)
            sys.exit()
        os.wait()
    """
    assert in_process(gpus, code, standin_driver()) == "cuda:0\n"


def test_python_child_leaves_its_parents_gpu_buffers_alone(gpus, spy):
    code = f"""
        buffer = share(4)
        share(4)  # dropped, and not yet freed
        if os.fork() == 0:
            for use in (buffer.refill, buffer.__dlpack__, lambda: buffer.__cuda_array_interface__):
                print(error_of(use))
            buffer.close()
            tensorwell.collect()
            sys.exit()
        assert os.wait()[1] == 0 and held() == {2 * GPU_PAGE}
        address = buffer.__cuda_array_interface__["data"][0]
        assert framework.read(0, address, 16) == client.tensor(4).tobytes()
    """
    errors = in_process(gpus, code, spy.env).splitlines()
    assert [names_fork_and_the_way_out(error) for error in errors] == [True] * 3
    assert spy.events() == ["ask", "share", "share"]


@pytest.mark.parametrize("start", ["framework.set_device(0)", "share(4).close()"])
def test_python_child_has_only_the_cpu(gpus, start):
    code = f"""
        {start}
        if os.fork() == 0:
            print(error_of(lambda: share(4)))
            assert held() == 0
            assert np.array_equal(share(4, device="cpu"), client.tensor(4))
            sys.exit()
        assert os.wait()[1] == 0
    """
    error = in_process(gpus, code, standin_driver())
    assert error.startswith("UnavailableError") and names_fork_and_the_way_out(error)
