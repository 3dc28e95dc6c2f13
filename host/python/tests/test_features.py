"""Ebb's own keywords and methods, stopping runs, threads and the log."""

import logging
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import (
    COUNTER,
    DOUBLE,
    FILL,
    FOREVER,
    FOUR_STEPS,
    IRIS,
    MIB,
    MINILM,
    floats,
    labels,
    model,
    wait_until,
)

import ebb


def start_endless_run(pool, session, options=None):
    """It returns once the run has begun, which it could not if a run kept the GIL."""
    running = pool.submit(session.run, None, FOREVER, options)
    wait_until(lambda: session.is_loaded() and not session.unload())
    return running


def test_memory_is_told_and_capped():
    session = ebb.InferenceSession(model(FILL), memory_limit=32 * MIB)
    assert session.run(None, {"size": [4 * MIB]})[0].nbytes == 16 * MIB
    memory = session.memory()
    assert memory.live_bytes < MIB and 16 * MIB <= memory.peak_bytes and memory.limit_bytes == 32 * MIB
    with pytest.raises(MemoryError, match="limit is 33554432"):
        session.run(None, {"size": [16 * MIB]})
    assert len(session.run(None, {"size": [3]})[0]) == 3
    with pytest.raises(ebb.OutOfMemory, match="limit"):
        ebb.InferenceSession(MINILM, memory_limit=32 * MIB)


@pytest.mark.parametrize("keyword", ["memory_limit", "idle_unload", "timeout"])
def test_a_bad_number_is_named(keyword):
    for value in [0, -1, float("nan"), "1G"]:
        with pytest.raises(ValueError, match=keyword):
            ebb.InferenceSession(IRIS, **{keyword: value})


def test_timeouts():
    limited, free = (ebb.InferenceSession(model(COUNTER), timeout=timeout) for timeout in (0.05, None))
    with pytest.raises(TimeoutError):
        limited.run(None, FOREVER, ebb.RunOptions())
    with pytest.raises(ebb.TimedOut):
        free.run(None, FOREVER, timeout=0.05)
    assert limited.run(None, FOUR_STEPS, timeout=60) == free.run(None, FOUR_STEPS) == [6]


def test_terminate_stops_runs_until_it_is_cleared():
    session, options = ebb.InferenceSession(model(COUNTER)), ebb.RunOptions()
    with ThreadPoolExecutor() as pool:
        running = start_endless_run(pool, session, options)
        options.terminate = True
        assert isinstance(running.exception(60), ebb.Cancelled)
    with pytest.raises(ebb.Fail, match="terminate"):
        session.run(None, FOUR_STEPS, options)
    options.terminate = False
    assert session.run(None, FOUR_STEPS, options) == [6]


def test_close_stops_runs_and_unload_leaves_them_alone():
    session = ebb.InferenceSession(model(COUNTER), idle_unload=0.01)
    with ThreadPoolExecutor() as pool:
        running = start_endless_run(pool, session)
        session.close()
        assert isinstance(running.exception(60), ebb.Closed)
    session.close()
    with pytest.raises(ebb.Closed):
        session.run(None, FOUR_STEPS)
    assert (session.is_loaded(), session.memory(), session.get_inputs()[0].name) == (
        False,
        ebb.Memory(),
        "steps",
    )


def test_an_idle_model_unloads_and_comes_back(tmp_path, monkeypatch):
    monkeypatch.chdir(IRIS.parent)
    session = ebb.InferenceSession(IRIS.name, idle_unload=0.02)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        wait_until(lambda: not session.is_loaded())
        assert labels(session) == [1, 0, 2]
    session = None
    wait_until(lambda: "ebb-idle" not in [thread.name for thread in threading.enumerate()])


def test_runs_on_many_threads_survive_unloads():
    session = ebb.InferenceSession(model(DOUBLE), idle_unload=0.001)

    def work(seed):
        for value in range(seed, seed + 200):
            assert session.run(None, {"x": floats(value)})[0] == 2 * value
            if value % 67 == 0:
                session.unload()

    with ebb.InferenceSession(IRIS), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(0, 4000, 1000))) == [None] * 4


@pytest.mark.parametrize("change", ["removed", "replaced", "rewritten"])
def test_a_session_never_comes_back_as_another_model(tmp_path, change):
    path, other = tmp_path / "model.onnx", model(DOUBLE.replace("Add", "Mul"))
    path.write_bytes(model(DOUBLE))
    loaded, unloaded = ebb.InferenceSession(path), ebb.InferenceSession(path)
    assert unloaded.unload()
    if change != "rewritten":
        path.unlink()
    if change != "removed":
        path.write_bytes(other)
    assert not loaded.unload() and loaded.run(None, {"x": floats(3)})[0] == 6
    if change == "rewritten":
        with pytest.raises(ebb.Fail, match="has been written to"):
            unloaded.run(None, {"x": floats(3)})
    else:
        assert unloaded.run(None, {"x": floats(3)})[0] == 6


def test_weights_are_mapped_from_the_file_or_a_cache(tmp_path):
    path = MINILM.with_name("minilm_q.onnx")
    assert ebb.InferenceSession(path).memory().mapped_bytes == 0
    assert ebb.InferenceSession(path, map_weights=True).memory().mapped_bytes > 10 * MIB
    assert ebb.InferenceSession(path, cache_dir=tmp_path).memory().mapped_bytes > 10 * MIB
    assert any(tmp_path.iterdir())


def test_a_snapshot_serves_each_load(tmp_path):
    with ebb.InferenceSession(IRIS, cache_dir=tmp_path / "cache", snapshot=True) as session:
        for _ in range(2):
            assert labels(session) == [1, 0, 2] and session.is_from_snapshot() and session.unload()
    with pytest.raises(ebb.InvalidArgument, match="cache_dir"):
        ebb.InferenceSession(IRIS, snapshot=True)
    with pytest.warns(UserWarning, match="no snapshot"):
        assert not ebb.InferenceSession(
            IRIS.read_bytes(), cache_dir=tmp_path, snapshot=True
        ).is_from_snapshot()


def children():
    lists = Path("/proc/self/task").glob("*/children")
    return {int(pid) for path in lists for pid in path.read_text().split()}


def test_an_isolated_session_survives_its_process():
    others = children()
    with ebb.InferenceSession(IRIS, isolate=True) as session:
        (helper,) = children() - others
        os.kill(helper, signal.SIGKILL)
        with pytest.raises(ebb.Crashed):
            labels(session)
        assert labels(session) == [1, 0, 2]
    assert children() == others


# The runtime warns of it.
WITH_SPARE_WEIGHT = "g (float[1] x) => (float[1] y) <float[1] spare = {1}> { y = Neg (x) }"


@contextmanager
def handled_by(handler):
    logging.getLogger("ebb").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("ebb").removeHandler(handler)


def test_the_log_goes_to_logging(caplog, capfd):
    unused = model(WITH_SPARE_WEIGHT)
    options = ebb.SessionOptions()
    options.add_free_dimension_override_by_name("nowhere", 1)

    def logged():
        caplog.clear()
        ebb.InferenceSession(unused, options)
        return {(record.name, record.levelno) for record in caplog.records}

    caplog.set_level(logging.DEBUG)
    assert logged() == {("ebb", logging.WARNING), ("ebb.onnxruntime", logging.WARNING)}
    assert "nowhere" in caplog.text and "spare" in caplog.text
    caplog.set_level(logging.INFO, "ebb")
    assert ("ebb.onnxruntime", logging.INFO) in logged()
    options.log_severity_level = 3
    assert logged() == set()
    assert capfd.readouterr() == ("", "")


def test_a_slow_handler_of_the_log_does_not_let_a_model_go_idle_before_its_run():
    loads = []

    class Slow(logging.Handler):
        def emit(self, record):
            loads.append(record)
            assert len(loads) < 10
            time.sleep(0.1)

    session = ebb.InferenceSession(model(WITH_SPARE_WEIGHT), idle_unload=0.01)
    wait_until(lambda: not session.is_loaded())
    with handled_by(Slow()):
        assert session.run(None, {"x": floats(1)})[0] == -1 and loads


def test_a_handler_of_the_log_may_use_and_close_sessions():
    other, seen = ebb.InferenceSession(IRIS), []

    class Handler(logging.Handler):
        def emit(self, record):
            seen.append(labels(other))
            other.unload()

    gathering = ebb.InferenceSession(model("g (float[1] x, int64 i) => (float y) { y = Gather (x, i) }"))
    with handled_by(Handler()), pytest.raises(ebb.RunFailed, match="out of data bounds"):
        gathering.run(None, {"x": floats(1), "i": np.array(9)})
    assert seen == [[1, 0, 2]] and not other.is_loaded()
