"""Ctrl-C and multiprocessing, each in a fresh process."""

import ctypes
import faulthandler
import logging
import multiprocessing
import os
import shutil
import signal
import subprocess
import threading
import time
import warnings

import numpy as np
import pytest
from support import (
    COUNTER,
    FOREVER,
    FOUR_STEPS,
    IRIS,
    MINILM,
    command_for,
    in_fresh_process,
    labels,
    model,
    status,
    wait_until,
)

import ebb

# A run that is stopped logs an error.
logging.getLogger("ebb").addHandler(logging.NullHandler())


def handler_of_sigint():
    action = (ctypes.c_void_p * 32)()
    assert ctypes.CDLL(None).sigaction(signal.SIGINT, None, action) == 0
    return action[0]


def when_a_call_is_under_way(act):
    """Has another thread act while Ebb's handler is in the place of Python's."""
    pythons = handler_of_sigint()
    thread = threading.Thread(target=lambda: (wait_until(lambda: handler_of_sigint() != pythons), act()))
    thread.start()
    return thread


def press_ctrl_c():
    # As a terminal does, so that an isolated session's process gets it too.
    os.killpg(0, signal.SIGINT)


def become_a_job():
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize("isolate", [False, True])
@in_fresh_process
def test_ctrl_c_stops_a_run_and_the_session_goes_on(isolate):
    become_a_job()
    pythons = handler_of_sigint()
    session = ebb.InferenceSession(model(COUNTER), isolate=isolate)
    for options in [None, ebb.RunOptions(), None]:
        when_a_call_is_under_way(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt) as raised:
            session.run(None, FOREVER, options)
        assert raised.value.__context__ is None
        assert session.run(None, FOUR_STEPS, options) == [6] and handler_of_sigint() == pythons


@in_fresh_process
def test_ctrl_c_stops_a_load():
    become_a_job()
    when_a_call_is_under_way(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        ebb.InferenceSession(MINILM.with_name("kokoro.onnx"))
    assert status("VmHWM") < MINILM.with_name("kokoro.onnx").stat().st_size


@in_fresh_process
def test_a_handler_that_raises_nothing_loses_no_run():
    become_a_job()
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    session = ebb.InferenceSession(model(COUNTER))
    presser = when_a_call_is_under_way(press_ctrl_c)
    while presser.is_alive():
        assert session.run(None, {"steps": np.array(100_000)}) == [sum(range(100_000))]
    assert heard == [1]


@in_fresh_process
def test_state_in_place_is_never_updated_twice():
    become_a_job()
    signal.signal(signal.SIGINT, lambda *_: None)
    graph = COUNTER.replace("(int64 steps) => (", "(int64 steps, float[1] x) => (float[1] y, ")
    session = ebb.InferenceSession(model(graph.replace("total = ", "y = Add (x, x) total = ")))
    state, binding = ebb.OrtValue.ortvalue_from_numpy(np.ones(1, np.float32)), session.io_binding()
    binding.bind_cpu_input("steps", np.array(100_000))
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    threading.Timer(0.01, press_ctrl_c).start()
    session.run_with_iobinding(binding)
    assert state.numpy() == 2


@in_fresh_process
def test_ctrl_c_works_after_another_thread_has_saved_and_restored_the_handler():
    become_a_job()
    pythons, action = handler_of_sigint(), (ctypes.c_void_p * 32)()
    session = ebb.InferenceSession(model(COUNTER))
    sigaction = ctypes.CDLL(None).sigaction
    when_a_call_is_under_way(lambda: (sigaction(signal.SIGINT, None, action), press_ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        session.run(None, FOREVER)
    # As with `system`, the signal is ignored until then.
    ctypes.CDLL(None).signal(signal.SIGINT, ctypes.c_void_p(signal.SIG_IGN))
    assert session.run(None, FOUR_STEPS) == [6]
    sigaction(signal.SIGINT, action, None)
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c()
        time.sleep(60)
    assert handler_of_sigint() != pythons
    assert session.run(None, FOUR_STEPS) == [6] and handler_of_sigint() == pythons


@in_fresh_process
def test_ctrl_c_works_after_another_thread_has_chained_a_handler_to_ebbs():
    become_a_job()
    session = ebb.InferenceSession(model(COUNTER))
    with open(os.devnull, "w") as nowhere:
        when_a_call_is_under_way(
            lambda: (faulthandler.register(signal.SIGINT, nowhere, chain=True), press_ctrl_c())
        )
        with pytest.raises(KeyboardInterrupt):
            session.run(None, FOREVER)
        assert session.run(None, FOUR_STEPS) == [6]
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c()
            time.sleep(60)


@in_fresh_process
def test_ctrl_c_is_not_lost_while_sessions_are_collected():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sessions = [ebb.InferenceSession(path) for path in (MINILM, IRIS, MINILM)]
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        sessions.clear()
        time.sleep(60)


def run_forever_with_no_handler():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    session = ebb.InferenceSession(model(COUNTER))
    print(flush=True)
    session.run(None, FOREVER)


def test_sigint_still_ends_a_process_that_does_not_handle_it():
    with subprocess.Popen(command_for(run_forever_with_no_handler), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def fork_and_wait(work):
    warnings.simplefilter("ignore", DeprecationWarning)
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join(120)
    process.kill()
    return process.exitcode


@pytest.mark.parametrize(
    ("threads", "features"), [(1, {}), (2, {}), (1, {"isolate": True}), (1, {"idle_unload": 0.05})]
)
@in_fresh_process
def test_a_forked_child_uses_its_parents_session(threads, features):
    options = ebb.SessionOptions()
    options.intra_op_num_threads = threads
    sessions = [ebb.InferenceSession(source, options, **features) for source in (IRIS, IRIS.read_bytes())]

    def in_child():
        assert [labels(session) for session in sessions] == [[1, 0, 2]] * 2
        assert fork_and_wait(lambda: labels(sessions[0])) == 0
        if "idle_unload" in features:
            wait_until(lambda: not sessions[0].is_loaded())
        sessions[1].close()

    assert labels(sessions[0]) == [1, 0, 2]
    assert fork_and_wait(in_child) == fork_and_wait(sessions[0].close) == 0
    assert [labels(session) for session in sessions] == [[1, 0, 2]] * 2


@pytest.mark.parametrize("threads", [1, 2])
@in_fresh_process
def test_a_forked_child_loads_again_only_if_there_are_workers_and_needs_no_path(tmp_path, threads):
    options = ebb.SessionOptions()
    options.intra_op_num_threads = threads
    shutil.copy(IRIS, path := f"{tmp_path}/model.onnx")
    session = ebb.InferenceSession(path, options)
    os.unlink(path)

    def in_child():
        assert session.is_loaded() == (threads == 1) and labels(session) == [1, 0, 2]

    assert fork_and_wait(in_child) == 0


@in_fresh_process
def test_a_fork_may_come_during_an_idle_unload():
    session = ebb.InferenceSession(IRIS, idle_unload=0.01)
    for step in range(20):
        labels(session)
        time.sleep(0.009 + step * 0.0004)
        assert fork_and_wait(lambda: labels(session)) == 0


@in_fresh_process
def test_a_child_that_is_forked_during_a_run_works_and_has_pythons_handler():
    become_a_job()
    pythons = handler_of_sigint()
    counter, iris, outcomes = ebb.InferenceSession(model(COUNTER)), ebb.InferenceSession(IRIS), []

    def in_child():
        assert handler_of_sigint() == pythons
        assert labels(iris) == [1, 0, 2] and counter.run(None, FOUR_STEPS) == [6]
        when_a_call_is_under_way(lambda: os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            counter.run(None, FOREVER)

    when_a_call_is_under_way(lambda: (outcomes.append(fork_and_wait(in_child)), press_ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        counter.run(None, FOREVER)
    assert outcomes == [0]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@in_fresh_process
def test_a_session_can_be_sent_to_a_new_process(method):
    sessions = [ebb.InferenceSession(source, timeout=60) for source in (IRIS, IRIS.read_bytes())]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(labels, sessions) == [[1, 0, 2]] * 2
