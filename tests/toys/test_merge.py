import json

import pytest
from click.testing import CliRunner
from toys.fakes import Forbidden, Gauss, Model, assert_same, draw

from histinfer.cli.merge import command
from histinfer.errors import InputError
from histinfer.inference.merge import merge
from histinfer.toys.runner import Runner


@pytest.fixture
def jobs(tmp_path):
    """Three batch jobs, of which the last repeats a seed and got further."""
    for name, seed, chunks in [("a", 1, 3), ("b", 2, 3), ("c", 2, 5)]:
        draw(range(chunks), seed=seed, store=tmp_path / name)
    return [tmp_path / name for name in "abc"]


def snapshot(folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def test_each_chunk_counts_once_and_the_inputs_are_untouched(jobs, tmp_path):
    before = snapshot(jobs)
    result = merge(jobs, store=tmp_path / "all")
    assert (result.added, result.duplicates, result.damaged, result.seeds) == (8, 3, 0, (1, 2))
    assert merge(jobs[0], store=tmp_path / "all").added == 0
    assert snapshot(jobs) == before
    joined = Runner(seed=0, store=tmp_path / "all").others(Model(), Gauss())
    assert_same(joined, draw(range(3), seed=1) + draw(range(5), seed=2))


def test_other_models_and_their_descriptions_come_along(jobs, tmp_path):
    expected = draw(model=Model(1.0), store=jobs[1])
    merge(jobs, store=tmp_path / "all")
    assert_same(draw(job=Forbidden(), model=Model(1.0), store=tmp_path / "all"), expected)
    models = {json.loads(file.read_text())["model"] for file in tmp_path.glob("all/*/job.json")}
    assert models == {"model-0.0", "model-1.0"}


def test_damage_is_left_out_of_an_input_and_mended_in_the_output(jobs):
    first, second, target = jobs
    next(first.glob("*/seed1-0.npy")).write_bytes(b"torn")
    next(target.glob("*/seed2-0.npy")).write_bytes(b"torn")
    result = merge([first, second], store=target)
    assert (result.added, result.duplicates, result.damaged) == (3, 2, 1)
    joined = Runner(seed=0, store=target).others(Model(), Gauss())
    assert_same(joined, draw(range(1, 3), seed=1) + draw(range(5), seed=2))


def test_unusable_inputs_are_refused_before_anything_is_written(jobs, tmp_path):
    before = snapshot([tmp_path])
    with pytest.raises(InputError, match="typo is not a toy store"):
        merge([*jobs, tmp_path / "typo"], store=tmp_path / "all")
    with pytest.raises(InputError, match="nothing to merge"):
        merge([], store=tmp_path / "all")
    for store in (jobs[0], jobs[0] / "inside"):
        with pytest.raises(InputError, match="would change the input"):
            merge(jobs, store=store)
    assert snapshot([tmp_path]) == before


def test_the_command_gives_json_to_a_pipe_or_a_file(jobs, tmp_path):
    arguments = [*map(str, jobs), "--store", str(tmp_path / "all")]
    summary = json.loads(CliRunner().invoke(command, arguments).stdout)
    assert (summary["added"], summary["duplicates"], summary["seeds"]) == (8, 3, [1, 2])
    assert CliRunner().invoke(command, [*arguments, "--output-file", str(tmp_path / "out")]).stdout == ""
    assert json.loads((tmp_path / "out").read_text()) == summary | {"added": 0, "duplicates": 11}
