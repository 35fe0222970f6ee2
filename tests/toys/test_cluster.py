"""Against real `dask scheduler` and `dask worker` processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from counting import every_modifier
from toys.fakes import Forbidden, Gauss, Model, assert_same, draw, point, started

import histinfer
from histinfer.errors import HistinferError, InputError
from histinfer.toys.runner import Runner
from histinfer.version import __version__

distributed = pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with started("-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file) as process:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"], process


def worker(address):
    return started("-m", "dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        scheduler(tmp_path_factory.mktemp("dask")) as (address, _),
        worker(address),
        worker(address),
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("histinfer.toys.cluster.PATIENCE", 1.0)
    monkeypatch.setattr("histinfer.toys.cluster.WATCH_EVERY", 0.1)


def parcels(client):
    held = client.run(lambda dask_worker: [name for name in dask_worker.plugins if "histinfer" in name])
    return [name for names in held.values() for name in names]


def test_a_cluster_gives_the_local_numbers_and_the_client_fills_the_store(client, tmp_path):
    expected = draw(range(500), threads=1)
    assert_same(draw(range(500), client=client.scheduler.address, store=tmp_path), expected)
    assert_same(draw(range(500), Forbidden(), store=tmp_path), expected)


def test_chunks_that_a_task_had_no_time_for_are_sent_again(client, monkeypatch):
    monkeypatch.setattr("histinfer.toys.cluster.TASK_SECONDS", 0.02)
    assert_same(draw(range(41), Gauss(pause=0.008), client=client), draw(range(41)))


def test_the_model_goes_to_each_worker_once_and_is_freed_at_the_end(client, tmp_path):
    log = tmp_path / "arrivals"

    def arrive():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Model()

    class Logged(Model):
        def __reduce__(self):
            return arrive, ()

    with Runner(seed=1, client=client) as runner:
        for mu in (1.0, 2.0, 3.0):
            runner.run(Logged(), [(Gauss(mu, pause=0.02), range(12))])
        assert len(parcels(client)) == 2
    assert sorted(map(int, log.read_text().split())) == sorted(client.run(os.getpid).values())
    wait_until(lambda: not parcels(client))


def test_signal_points_give_the_local_numbers_and_share_the_store(client, tmp_path):
    shifts = [float(shift) for shift in range(9)]
    with Runner(seed=1, client=client, store=tmp_path) as runner:
        assert runner.map(point, runner.twin(), shifts) == [point(Runner(seed=1), shift) for shift in shifts]
    assert len(list(tmp_path.glob("*/seed1-*.npy"))) == 27


def test_an_error_on_a_worker_arrives_as_itself_and_stops_the_other_points(client, tmp_path):
    def fail_or_draw_for_an_hour(twin, item):
        if item == "draw":
            twin.run(Model(), [(Gauss(pause=0.1), range(36000))])
        wait_until(lambda: any(tmp_path.glob("*/seed*.npy")))
        raise InputError("bad point")

    with (
        Runner(seed=1, client=client, store=tmp_path) as runner,
        pytest.raises(InputError, match="bad point"),
    ):
        runner.map(fail_or_draw_for_an_hour, runner.twin(), ["draw", "fail"])
    wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()))


def test_a_worker_that_joins_late_and_is_killed_mid_task_loses_nothing(client, tmp_path):
    stayers = set(client.run(os.getpid).values())
    killed = tmp_path / "killed"

    class Fatal(Gauss):
        def __call__(self, model, rng):
            if os.getpid() not in stayers:
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0 if killed.exists() else 0.1)
            return super().__call__(model, rng)

    with worker(client.scheduler.address) as victim:
        assert_same(draw(range(1000), Fatal(), client=client), draw(range(1000)))
        assert victim.wait(20) == -signal.SIGKILL


def test_a_worker_with_another_version_is_named(client):
    def claim(version):
        import histinfer.version

        histinfer.version.__version__ = version

    odd = next(iter(client.nthreads()))
    client.run(claim, "0.0.1", workers=[odd])
    try:
        with pytest.raises(HistinferError, match=f"{odd} has histinfer 0.0.1.*with histinfer {__version__}"):
            draw(range(200), Gauss(pause=0.05), client=client)
    finally:
        client.run(claim, __version__)


def test_a_worker_without_histinfer_is_explained(client):
    script = "import sys, dask.__main__; sys.modules['histinfer'] = None; dask.__main__.main()"
    with (
        started("-c", script, "worker", client.scheduler.address, *LOOPBACK, "--nthreads", 1, "--no-nanny"),
        pytest.raises(HistinferError, match="No module named 'histinfer"),
    ):
        draw(range(1000), Gauss(pause=0.1), client=client)
    wait_until(lambda: len(client.nthreads()) == 2)


def test_ctrl_c_keeps_finished_chunks_and_leaves_the_cluster_clean(client, tmp_path):
    script = f"""
from counting import every_modifier
from toys.fakes import Gauss, draw
address = {client.scheduler.address!r}
draw(range(36000), Gauss(pause=0.1), store={str(tmp_path)!r}, client=address, progress=print)
"""
    with started("-uc", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("256 ") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")
    assert len(Runner(seed=2, store=tmp_path).others(Model(), Gauss())) >= 4
    wait_until(lambda: not parcels(client) and not any(client.processing().values()))


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_that_does_not_answer_is_named(impatient, listening):
    with socket.create_server(("127.0.0.1", 0)) if listening else socket.socket() as mute:
        if not listening:
            mute.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(HistinferError, match=f"{address} does not answer"):
            draw(client=address)


@pytest.mark.parametrize("client", ["no port", "nonsense://127.0.0.1:0", 8786])
def test_what_is_no_client_or_address_is_refused_and_leaves_no_thread(client):
    before = set(threading.enumerate())
    with pytest.raises(InputError, match="address"):
        draw(client=client)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_a_scheduler_that_fails_mid_run_is_named_and_the_store_is_kept(tmp_path, monkeypatch, fate):
    with scheduler(tmp_path) as (address, process), worker(address):

        def progress(done, asked):
            if done == 64:
                monkeypatch.setattr("histinfer.toys.cluster.PATIENCE", 1.0)
                process.send_signal(fate)

        with pytest.raises(HistinferError, match=f"{address} does not answer"):
            draw(range(999), Gauss(pause=0.1), client=address, store=tmp_path / "toys", progress=progress)
    assert Runner(seed=2, store=tmp_path / "toys").others(Model(), Gauss())


def test_a_bare_scheduler_without_workers_is_given_up(tmp_path, impatient):
    with scheduler(tmp_path) as (address, _), pytest.raises(HistinferError, match="has no workers"):
        draw(client=address)


def test_the_queued_workers_of_a_cluster_manager_are_waited_for(impatient, caplog):
    manager = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with manager, ExitStack() as batch_system:
        queue = threading.Timer(2.0, lambda: batch_system.enter_context(worker(manager.scheduler_address)))
        queue.start()
        batch_system.callback(queue.cancel)
        assert_same(draw(client=manager.scheduler_address), draw())
    assert caplog.messages.count(f"Waiting for the workers of {manager.scheduler_address} to start.") == 1


@pytest.mark.parametrize(
    "options",
    [
        {"method": "frequentist"},
        {"method": "hybrid", "statistic": "tev", "precision": 0.03},
        {"method": "bayes", "precision": 0.03},
    ],
    ids=lambda options: options["method"],
)
def test_a_limit_is_the_same_on_one_thread_on_two_and_on_the_cluster(client, options):
    model = histinfer.load(every_modifier())
    one = histinfer.limit(model, threads=1, **options)
    assert one.toys > 0
    assert one == histinfer.limit(model, threads=2, **options)
    assert one == histinfer.limit(model, client=client.scheduler.address, **options)


def test_signal_points_are_the_same_on_the_cluster(client):
    example = histinfer.example(masses=[30, 50, 70], bins=10)
    options = {"patchset": example.patchset, "method": "frequentist", "toys": 500}
    assert histinfer.cls(example.workspace, client=client, **options) == histinfer.cls(
        example.workspace, **options
    )
