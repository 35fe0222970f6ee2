import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from toys.fakes import Forbidden, Gauss, Model, assert_same, draw, point, started

from histinfer.errors import InputError
from histinfer.toys.runner import Runner


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_chunks_do_not_depend_on_threads_or_on_how_they_are_asked_for(threads):
    requests = [(Gauss(2.0), range(4)), (Gauss(), range(0)), (Gauss(), range(3, 6)), (Gauss(), range(4))]
    other, none, late, early = Runner(seed=1, threads=threads).run(Model(), requests)
    assert none == []
    assert_same(other, draw(range(4), Gauss(2.0), threads=1))
    assert_same(early[:3] + late, draw(threads=1))


def test_each_seed_job_and_index_has_its_own_stream():
    chunks = draw() + draw(seed=2) + draw(job=Gauss(2.0))
    assert len({chunk["log_weight"][0] for chunk in chunks}) == 18


def test_models_share_their_random_numbers():
    np.testing.assert_array_equal(draw(model=Model(3.0))[0]["q"], draw()[0]["q"] + 3.0)


def test_progress_counts_the_toys_of_all_calls_on_the_calling_thread():
    calls = []
    runner = Runner(
        seed=1, threads=2, progress=lambda *counts: calls.append((*counts, threading.get_ident()))
    )
    runner.run(Model(), [(Gauss(size=10), range(2))])
    runner.run(Model(), [(Gauss(size=5), range(1))])
    assert [call[:2] for call in calls] == [(0, 20), (10, 20), (20, 20), (20, 25), (25, 25)]
    assert {call[2] for call in calls} == {threading.get_ident()}


def test_map_keeps_the_order_and_counts_items():
    def late_if_first(offset, item):
        time.sleep(0.05 * (item == 0))
        return offset + item

    calls = []
    runner = Runner(seed=1, threads=2, progress=lambda *counts: calls.append(counts))
    assert runner.map(late_if_first, 10, range(3)) == [10, 11, 12]
    assert calls == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_one_thread_runs_inline_and_two_run_at_once():
    assert Runner(seed=1, threads=1).map(lambda *_: threading.get_ident(), 0, [0]) == [threading.get_ident()]
    meeting = threading.Barrier(2, timeout=20)
    assert sorted(Runner(seed=1, threads=2).map(lambda barrier, _: barrier.wait(), meeting, "ab")) == [0, 1]


def test_a_pickled_twin_has_the_seed_and_the_store(tmp_path):
    draw(seed=2, store=tmp_path)
    runner = Runner(seed=1, threads=2, store=tmp_path, progress=lambda *_: None)
    twin = pickle.loads(pickle.dumps(runner.twin()))
    assert twin.threads == 1
    assert runner.map(point, twin, [0.0, 1.0]) == [point(runner, 0.0), point(runner, 1.0)]


def test_the_first_error_stops_the_toys_of_other_signal_points():
    begun, ended = threading.Event(), threading.Event()

    def fail_or_draw_for_an_hour(twin, item):
        if item == "fail":
            begun.wait()
            raise InputError("bad point")
        begun.set()
        try:
            twin.run(Model(), [(Gauss(pause=0.1), range(36000))])
        finally:
            ended.set()

    runner = Runner(seed=1, threads=2)
    with pytest.raises(InputError, match="bad point"):
        runner.map(fail_or_draw_for_an_hour, runner.twin(), ["draw", "fail"])
    assert ended.wait(20)


@pytest.mark.parametrize("threads", [1, 2])
def test_blas_has_one_thread_during_a_run_and_its_own_afterwards(threads):
    def blas_threads(*_):
        draw()  # a nested run must not lift the limit as it ends
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    blas_threads()
    with threadpool_limits(2):
        assert Runner(seed=1, threads=threads).map(blas_threads, None, range(4)) == [{1}] * 4
        assert blas_threads() == {2}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_a_new_runner_has_the_allowed_cores_and_imports_nothing_heavy():
    script = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy
before = set(sys.modules)
from histinfer.toys.runner import Runner
with Runner(seed=1, client="tcp://127.0.0.1:0") as runner:
    print(runner.threads, *(set(sys.modules) - before) & {"distributed", "scipy", "threadpoolctl", "zipfile"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 1.5}, {"seed": 1, "threads": 0}])
def test_unusable_seeds_and_threads_are_named(options):
    with pytest.raises(InputError, match=f"--{list(options)[-1]} must be a whole number"):
        Runner(**options)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_keeps_finished_chunks_and_does_not_wait_for_work_in_hand(tmp_path, threads):
    script = f"""
from toys.fakes import Gauss, Model
from histinfer.toys.runner import Runner
with Runner(seed=1, threads={threads}, store={str(tmp_path)!r}, progress=print) as runner:
    runner.run(Model(), [(Gauss(), range(4)), (Gauss(mu=2.0, pause=3600), range(4))])
"""
    with started("-uc", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "256 512\n" in process.stdout
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")
    assert_same(draw(range(4), Forbidden(), store=tmp_path), draw(range(4)))
