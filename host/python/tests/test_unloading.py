"""What is left in a fresh process, by /proc, from a baseline before any session."""

import gc
import importlib
import os
import sys
import threading

import pytest
from support import (
    COUNTER,
    FILL,
    FLOWERS,
    FOREVER,
    IRIS,
    MIB,
    MINILM,
    SENTENCE,
    in_fresh_process,
    is_mapped,
    labels,
    model,
    output_of,
    status,
    wait_until,
)


def print_growth(name, cycles):
    package = importlib.import_module(name)
    before = status("VmRSS")
    for _ in range(cycles):
        session = package.InferenceSession(MINILM)
        assert session.run(None, SENTENCE)[0].shape == (1, 16, 384)
        assert status("VmRSS") > before + 80 * MIB
        del session
    print(status("VmRSS") - before)


def test_fifty_cycles_of_minilm_leave_less_than_4_mib_and_onnxruntime_leaves_more():
    ours = int(output_of(print_growth, "ebb", 50))
    theirs = int(output_of(print_growth, "onnxruntime", 50 if os.environ.get("EBB_TEST_ALL") else 3))
    print(f"RSS grew by {ours / MIB:.1f} MiB on Ebb, and by {theirs / MIB:.1f} MiB on onnxruntime")
    assert ours < 4 * MIB < theirs


@pytest.mark.parametrize("way", ["close", "with", "del", "cycle", "unload", "idle"])
@in_fresh_process
def test_the_last_session_takes_the_plugin_with_it(way):
    import ebb

    def state():
        return len(os.listdir("/proc/self/fd")), is_mapped("libebb"), is_mapped("libonnxruntime")

    threads = status("Threads")
    before = state()
    assert before[1:] == (False, False) and ebb.get_available_providers() and state() == before
    first = ebb.InferenceSession(IRIS)
    last = ebb.InferenceSession(IRIS, timeout=60, idle_unload=0.2 if way == "idle" else None)
    options, binding = ebb.RunOptions(), first.io_binding()
    label, maps = last.run(None, FLOWERS, options)
    binding.bind_cpu_input("input", FLOWERS["input"])
    binding.bind_output("output_label")
    first.run_with_iobinding(binding)
    first.close()
    assert labels(last) == [1, 0, 2] and state()[1:] == (True, True)

    match way:
        case "with":
            with last:
                pass
        case "del":
            del last
        case "cycle":
            last.itself = last
            del last
            gc.collect()
        case "idle":
            wait_until(lambda: not is_mapped("libebb"))
        case method:
            getattr(last, method)()
    if way in ["unload", "idle"]:
        # Such a session keeps its model's file open.
        assert state() == (before[0] + 1, False, False)
        last.close()
    assert state() == before
    # The kernel counts a thread for a moment after it has been joined.
    wait_until(lambda: status("Threads") == threads)
    assert label.tolist() == binding.get_outputs()[0].numpy().tolist() == [1, 0, 2] and len(maps) == 3
    assert "onnxruntime" not in sys.modules


@in_fresh_process
def test_one_of_several_sessions_gives_its_memory_back():
    import ebb

    filling = ebb.InferenceSession(model(FILL))
    before = status("RssAnon")
    with ebb.InferenceSession(MINILM) as session:
        session.run(None, SENTENCE)
        assert status("RssAnon") > before + 80 * MIB
    assert status("RssAnon") < before + 8 * MIB

    shrinking = ebb.RunOptions()
    shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    for give_back in [filling.trim, lambda: filling.run(None, {"size": [1]}, shrinking)]:
        filling.run(None, {"size": [16 * MIB]})
        assert status("RssAnon") > before + 60 * MIB
        give_back()
        assert status("RssAnon") < before + 8 * MIB


@pytest.mark.parametrize("isolate", [False, True])
@in_fresh_process
def test_the_interpreter_exits_cleanly_with_models_open_and_running(isolate):
    import ebb

    sys.kept = [ebb.InferenceSession(IRIS, isolate=isolate, idle_unload=idle) for idle in (None, 0.001, 600)]
    counter, iris = ebb.InferenceSession(model(COUNTER), isolate=isolate), ebb.InferenceSession(IRIS)

    def classify():
        while True:
            labels(iris)

    threading.Thread(target=counter.run, args=(None, FOREVER), daemon=True).start()
    threading.Thread(target=classify, daemon=True).start()
    wait_until(lambda: counter.is_loaded() and not counter.unload())
