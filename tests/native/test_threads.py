"""convolt as a neighbour: to other threads, to children, and to the rest of the machine."""

import ctypes
import ctypes.util
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convolt
from convolt import _core
from tests.support.reference import normal

SETUP = """
        import os, sys, time, threading, numpy as np, convolt
        from tests.support.reference import normal
        x, layer = normal(4, 32, 40, 40), convolt.Conv2d(normal(32, 32, 3, 3))
"""


def test_one_layer_serves_many_threads(set_threads):
    set_threads(3)
    weight = normal(16, 16, 3, 3)
    inputs = [normal(1, 16, size, size) for size in (48, 48, 48, 19, 19, 65)]
    wanted = [convolt.Conv2d(weight)(x) for x in inputs]
    layer, start = convolt.Conv2d(weight), threading.Barrier(len(inputs))

    def work(x, want):
        start.wait()
        return all(np.array_equal(layer(x), want) for _ in range(100))

    with ThreadPoolExecutor(len(inputs)) as pool:
        assert all(pool.map(work, inputs, wanted))


def test_the_gil_is_released(fresh_python):
    # With so long a switch interval, the main thread runs only when the other lets go of the GIL.
    assert (
        fresh_python(
            SETUP
            + """
        out, finished = layer(x), []
        def work():
            for _ in range(2000):
                layer(x, out=out)
            finished.append(True)
        sys.setswitchinterval(100)
        threading.Thread(target=work).start()
        print(not finished)
    """
        )
        == "True"
    )


def test_children_forked_during_calls_work(fresh_python):
    assert (
        fresh_python(
            SETUP
            + """
        convolt.set_num_threads(3)
        want, statuses, stop = layer(x), set(), threading.Event()
        def keep_busy():
            while not stop.is_set():
                layer(x)
        threading.Thread(target=keep_busy).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                right = np.array_equal(layer(x), want) and len(os.listdir("/proc/self/task")) == 3
                os._exit(not right)
            statuses.add(os.waitpid(child, 0)[1])
        stop.set()
        print(statuses)
    """
        )
        == "{0}"
    )


def test_a_program_may_end_while_daemon_threads_convolve(fresh_python):
    assert (
        fresh_python(
            SETUP
            + """
        def work():
            while True:
                layer(x[:1, :, :8, :8])
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        print("ending")
    """
        )
        == "ending"
    )


def test_idle_workers_sleep(fresh_python):
    assert (
        fresh_python(
            SETUP
            + """
        convolt.set_num_threads(3)
        layer(x)
        time.sleep(1)
        workers = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        lines = [open(f"/proc/self/task/{worker}/stat").read() for worker in workers]
        print([line.rsplit(")")[-1].split()[0] for line in lines])
    """
        )
        == "['S', 'S']"
    )


def test_affinity_sets_the_default(fresh_python):
    assert (
        fresh_python(
            SETUP
            + """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        layer(x)
        print(convolt.get_num_threads(), len(os.listdir("/proc/self/task")))
    """
        )
        == "1 1"
    )


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 0),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "200000 100000"}, 2),
        ("0::/not/mounted/here", {"cpu.max": "50000 100000"}, 1),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/job\n0::/",
            {"cpu/job/cpu.cfs_quota_us": "400000", "cpu/job/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
    ],
)
def test_control_group_quotas(tmp_path, membership, files, cpus):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _core.cpu_quota(str(tmp_path)) == cpus


def test_the_callers_float_mode_is_neither_used_nor_changed():
    x, weight = normal(1, 8, 30, 30), normal(8, 8, 3, 3)
    want = convolt.conv2d(x, weight)
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    assert libm.fesetround(upward) == 0
    try:
        got = convolt.conv2d(x, weight)
        rounds_up = np.float32(1) + np.float32(2**-30) > 1
    finally:
        libm.fesetround(0)
    assert rounds_up
    np.testing.assert_array_equal(got, want)
    assert (np.uint32([4]).view(np.float32) / 2).view(np.uint32) == 2  # subnormals still work


def test_the_environment_sets_threads_and_instruction_set(fresh_python):
    code = "import convolt; print(convolt.get_num_threads(), convolt._core.instruction_set())"
    assert fresh_python(code, CONVOLT_NUM_THREADS="5", CONVOLT_ISA="portable") == "5 portable"


@pytest.mark.parametrize("name", ["CONVOLT_NUM_THREADS", "CONVOLT_ISA"])
def test_a_bad_environment_variable_is_named(fresh_python, name):
    message = fresh_python(
        SETUP
        + """
        try:
            layer(x)
        except ValueError as error:
            print(error)
    """,
        **{name: "2x"},
    )
    assert message.startswith(f"{name} is '2x', expected")


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (5000, ValueError), (1.5, TypeError)]
)
def test_bad_thread_counts(count, error):
    with pytest.raises(error, match=f"n is {count}"):
        convolt.set_num_threads(count)
