"""Real verbs with a store: resuming, refining, merging, and the stores of earlier releases."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from counting import every_modifier
from toys.fakes import started

import histinfer

FORMAT_1 = Path(__file__).parent / "format_1"
TOYS = {"method": "frequentist", "no_band": True}


def chunks(store):
    return {path: path.stat().st_mtime_ns for path in Path(store).glob("*/seed*.npy")}


def test_a_run_that_is_interrupted_and_killed_resumes_to_the_same_numbers(tmp_path):
    (workspace := tmp_path / "w.json").write_text(json.dumps(every_modifier()))
    store = tmp_path / "toys"
    command = [sys.executable, "-m", "histinfer", "limit", workspace, "--method", "frequentist"]
    command += ["--precision", "0.005", "--store", store]
    for stop in (signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        before = chunks(store)
        with started(*command[1:], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            while len(chunks(store)) < len(before) + 3:
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(stop)
            output, message = process.communicate()
        assert not output
        assert stop == signal.SIGKILL or (process.returncode == 130 and "same command" in message)
        assert before.items() <= chunks(store).items()
    resumed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert resumed == histinfer.limit(every_modifier(), method="frequentist", precision=0.005).to_dict()


def test_a_tighter_precision_adds_only_what_it_lacks_and_another_level_or_rule_nothing(tmp_path):
    model = histinfer.load(every_modifier())
    rough = histinfer.cls(model, store=tmp_path, **TOYS)
    before = chunks(tmp_path)
    histinfer.cls(model, store=tmp_path, cl=0.9, rule="clsb", **TOYS)
    assert chunks(tmp_path) == before
    fine = histinfer.cls(model, store=tmp_path, precision=0.01, **TOYS)
    assert before.items() < chunks(tmp_path).items()
    assert fine.toys == rough.toys * len(chunks(tmp_path)) / len(before)
    assert fine == histinfer.cls(model, precision=0.01, **TOYS)


@pytest.mark.parametrize(
    "change", [{"fix": ["norm"]}, {"data": "asimov"}, {"test_poi": 1.1}, {"statistic": "tev"}, "counts"]
)
def test_toys_of_a_changed_model_are_never_used(change, tmp_path):
    histinfer.cls(every_modifier(), store=tmp_path, seed=5, **TOYS)
    source, options = (
        (every_modifier((11, 5)), TOYS) if change == "counts" else (every_modifier(), TOYS | change)
    )
    assert histinfer.cls(source, store=tmp_path, **options) == histinfer.cls(source, **options)


@pytest.mark.parametrize("seed", [1, 9])
def test_a_merged_store_answers_from_the_toys_of_all_jobs(seed, tmp_path):
    model, parts = histinfer.load(every_modifier()), [tmp_path / str(job) for job in (1, 2, 3)]
    jobs = [histinfer.cls(model, store=part, seed=int(part.name), toys=16384, **TOYS) for part in parts]
    histinfer.merge([*parts, parts[0]], store=tmp_path / "all")
    before = chunks(tmp_path / "all")
    joined = histinfer.cls(model, store=tmp_path / "all", seed=seed, **TOYS)
    assert chunks(tmp_path / "all") == before
    assert joined.toys == sum(job.toys for job in jobs)
    assert joined.CLb == pytest.approx(np.mean([job.CLb for job in jobs]), rel=1e-3)


def test_limits_of_other_seeds_test_the_same_strengths_and_so_add_up(tmp_path):
    model = histinfer.load(every_modifier())
    single = [histinfer.limit(model, store=tmp_path / str(seed), seed=seed, **TOYS) for seed in range(2, 6)]
    histinfer.merge([tmp_path / str(seed) for seed in range(2, 6)], store=tmp_path / "all")
    joined = histinfer.limit(model, store=tmp_path / "all", **TOYS)
    assert joined.limit_error < 0.65 * np.mean([result.limit_error for result in single])


def test_a_store_of_format_1_is_found_and_used_whole(tmp_path):
    """If this fails, users' stores would be ignored: the release needs a migration."""
    store = shutil.copytree(FORMAT_1 / "store", tmp_path / "store")
    before, stored = chunks(store), histinfer.load_result(FORMAT_1 / "cls.json")
    result = histinfer.cls(every_modifier(), method="frequentist", toys=8192, store=store, seed=stored.seed)
    assert chunks(store) == before
    assert (result.toys, result.CLs_obs, result.CLs_exp) == (
        stored.toys,
        pytest.approx(stored.CLs_obs),
        pytest.approx(stored.CLs_exp),
    )


def test_stored_chunks_without_weights_join_new_ones_with_them(tmp_path):
    store = shutil.copytree(FORMAT_1 / "store", tmp_path / "store")
    stored, options = histinfer.load_result(FORMAT_1 / "cls.json"), {"method": "frequentist", "toys": 65536}
    joined = histinfer.cls(every_modifier(), store=store, seed=stored.seed, **options)
    fresh = histinfer.cls(every_modifier(), seed=5, **options)
    columns = {(path.parent, "log_weight" in np.load(path).dtype.names) for path in chunks(store)}
    assert len(columns) > len({folder for folder, _ in columns})
    assert joined.CLb == pytest.approx(fresh.CLb, abs=0.015)
    assert joined.CLs_exp == pytest.approx(fresh.CLs_exp, rel=0.1)
