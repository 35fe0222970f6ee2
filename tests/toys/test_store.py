import errno
import hashlib
import json
import multiprocessing
import os
import pickle
import resource
import shutil
import signal
import time

import numpy as np
import pytest
from toys.fakes import Forbidden, Gauss, Model, assert_same, draw

from histinfer.errors import HistinferError, InputError
from histinfer.toys.runner import Runner
from histinfer.toys.store import Store

FORK = multiprocessing.get_context("fork")


def files(store):
    return sorted(store.glob("*/seed*.npy"))


def test_a_rerun_reads_what_it_has_and_adds_only_what_it_lacks(tmp_path):
    assert_same(draw(range(4), store=tmp_path), draw(range(4)))
    inodes = [file.stat().st_ino for file in files(tmp_path)]
    assert_same(draw(range(6), store=tmp_path), draw(range(6)))
    assert [file.stat().st_ino for file in files(tmp_path)[:4]] == inodes
    assert_same(draw(range(6), Forbidden(), store=tmp_path), draw(range(6)))


@pytest.mark.parametrize(
    "change", [{"model": Model(1.0)}, {"job": Gauss(mu=2.0)}, {"job": Gauss(size=32)}, {"seed": 2}], ids=str
)
def test_toys_of_anything_else_are_not_used(tmp_path, change):
    draw(store=tmp_path)
    assert_same(draw(store=tmp_path, **change), draw(**change))


def test_the_format_is_as_documented(tmp_path):
    (chunk,) = draw(range(7, 8), seed=3, store=tmp_path)
    (file,) = files(tmp_path)
    assert json.loads((tmp_path / "histinfer-store.json").read_text()) == {"format": 1}
    description = json.loads((file.parent / "job.json").read_text())
    assert description == {"model": "model-0.0", "job": {"kind": "gauss", "mu": 1.0}, "toys_per_chunk": 64}
    key = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
    assert file == tmp_path / key / "seed3-7.npy"
    record = np.load(file, allow_pickle=False)
    assert_same([{name: record[name] for name in record.dtype.names}], [chunk])
    content = file.read_bytes()
    assert hashlib.sha256(f"{key}/seed3-7.npy".encode() + content[:-32]).digest() == content[-32:]


def test_python_objects_are_never_stored(tmp_path):
    with pytest.raises(TypeError, match="not Python objects"):
        Store(tmp_path, create=True).shelf(Model(), Gauss()).save(1, 0, {"q": np.array([None])})


def test_others_are_the_chunks_of_other_seeds_in_a_fixed_order(tmp_path):
    for seed in (10, 1, 2):
        draw(range(12), seed=seed, store=tmp_path)
    draw(seed=3, model=Model(1.0), store=tmp_path)
    draw(seed=3, job=Gauss(2.0), store=tmp_path)
    runner = Runner(seed=1, store=tmp_path)
    assert_same(runner.others(Model(), Gauss()), draw(range(12), seed=2) + draw(range(12), seed=10))
    assert runner.others(Model(5.0), Gauss()) == []
    assert Runner(seed=1).others(Model(), Gauss()) == []


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position:][1:]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:1000], id="truncated"),
        pytest.param(lambda content: content[:-32], id="no checksum"),
        pytest.param(lambda content: content + b"\0", id="extended"),
        pytest.param(lambda content: content.replace(b"'<f8'", b"'>f8'"), id="header"),
        pytest.param(lambda content: flipped(content, 1000), id="one bit of a toy"),
        pytest.param(lambda content: flipped(content, -1), id="one bit of the checksum"),
    ],
)
def test_a_damaged_chunk_is_not_used_and_is_drawn_again(tmp_path, damage):
    expected = draw(store=tmp_path)
    file = files(tmp_path)[0]
    content = file.read_bytes()
    file.write_bytes(damage(content))
    assert_same(Runner(seed=2, store=tmp_path).others(Model(), Gauss()), expected[1:])
    assert_same(draw(store=tmp_path), expected)
    assert file.read_bytes() == content


def test_a_chunk_under_another_name_is_not_believed(tmp_path):
    draw(range(1), store=tmp_path)
    (file,) = files(tmp_path)
    for name in ("seed1-1.npy", "seed2-0.npy", "seed01-0.npy", "seed1-0 copy.npy"):
        shutil.copy(file, file.with_name(name))
    shutil.copytree(file.parent, tmp_path / Store(tmp_path).shelf(Model(1.0), Gauss()).key)
    assert_same(Runner(seed=9, store=tmp_path).others(Model(), Gauss()), draw(range(1)))
    assert_same(draw(store=tmp_path), draw())
    assert_same(draw(store=tmp_path, model=Model(1.0)), draw(model=Model(1.0)))


def test_kill_9_at_50_random_moments_loses_nothing_finished_and_changes_no_number(tmp_path):
    job, indices = Gauss(size=2048), range(40)
    expected = draw(indices, job)

    def run_and_report(store, finished, started):
        def progress(done, asked):
            finished.value = done // job.size

        started.send(None)
        draw(indices, job, store=store, threads=2, progress=progress)

    kills = 0
    delays = iter(np.random.default_rng(0).uniform(0, 0.012, 2000))
    while kills < 50:  # each store is begun, killed, resumed, killed again, and then finished
        store = tmp_path / "store"
        for _ in range(2):
            finished = FORK.RawValue("i", 0)
            listener, started = FORK.Pipe()
            child = FORK.Process(target=run_and_report, args=(store, finished, started))
            child.start()
            listener.recv()
            time.sleep(next(delays))
            child.kill()
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL)
            kills += child.exitcode != 0
            intact = Runner(seed=2, store=store).others(Model(), job)
            assert len(intact) == len(files(store)) >= finished.value
        assert_same(draw(indices, job, store=store), expected)
        shutil.rmtree(store)


@pytest.mark.parametrize("seeds", [(1, 1), (1, 2)])
def test_two_processes_make_and_fill_one_store(tmp_path, seeds):
    def write(seed, together):
        for attempt in range(10):
            together.wait(20)
            assert_same(draw(range(30), seed=seed, store=tmp_path / str(attempt)), draw(range(30), seed=seed))

    together = FORK.Barrier(2)
    writers = [FORK.Process(target=write, args=(seed, together)) for seed in seeds]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0]
    expected = [chunk for seed in sorted(set(seeds)) for chunk in draw(range(30), seed=seed)]
    for store in tmp_path.iterdir():
        assert_same(Runner(seed=9, store=store).others(Model(), Gauss()), expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_write_is_explained_and_keeps_what_was_finished(tmp_path, threads):
    draw(range(3), store=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # a quota that ends halfway through a chunk
    try:
        with pytest.raises(HistinferError, match=f"Cannot write .*{tmp_path}: {os.strerror(errno.EFBIG)}"):
            draw(store=tmp_path, threads=threads)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(draw(range(3), Forbidden(), store=tmp_path), draw(range(3)))
    assert_same(draw(store=tmp_path), draw())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("histinfer-store.json", '{"format": 2}', "has format 2, and histinfer .* reads format 1"),
        ("histinfer-store.json", '{"form', "histinfer-store.json is damaged"),
        ("thesis.tex", "years of work", "is not a toy store"),
    ],
)
def test_a_folder_that_is_no_store_of_this_format_is_refused_untouched(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Runner(seed=1, store=tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: content}


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "result.json").write_text("{}")
    with pytest.raises(InputError, match=r"Cannot use .*result\.json as a toy store"):
        Runner(seed=1, store=tmp_path / "result.json")


def test_a_twin_makes_no_store_of_its_own_where_the_disk_is_not_shared(tmp_path):
    sent = pickle.dumps(Runner(seed=1, store=tmp_path / "toys").twin())
    shutil.rmtree(tmp_path / "toys")
    with pytest.raises(InputError, match="A worker cannot see the toy store"):
        pickle.loads(sent)
    assert not (tmp_path / "toys").exists()
