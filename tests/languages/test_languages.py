"""Five languages as the ranks of one job. The Rust and Go ranks are projects outside the checkout.

Each rank.* program takes the metrics, the defaults, a file and its number of samples. The file holds float32 logits of
10 classes, then int64 labels. The program evaluates its shard, in batches of its own size and with text ids, or, if
further arguments name saved states, loads those instead. It saves its state as LANGUAGE.state, and prints its language,
the bits of each scalar, an empty line and the JSON.
"""

import json
import os
import shlex
import shutil
import struct
import sys
from pathlib import Path

import installation
import launch
import numpy as np
import pytest
import toolchains
from sklearn import metrics

HERE = Path(__file__).parent
METRICS = "accuracy, top2=accuracy(top_k=2), f1, cross_entropy, auroc, average_precision, confusion_matrix"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return installation.install(os.environ["DDPEVAL_BUILD"], tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def data():
    """The digits, scored by their distance from each class's mean image."""
    table = np.loadtxt(toolchains.DIGITS, delimiter=",")
    images, labels = table[:, :-1], table[:, -1].astype(np.int64)
    means = np.stack([images[labels == digit].mean(axis=0) for digit in range(10)])
    return (-np.square(images[:, None] - means).sum(axis=2) / 300).astype(np.float32), labels


@pytest.fixture(scope="module")
def arguments(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "samples"
    path.write_bytes(b"".join(array.tobytes() for array in data))
    return [METRICS, "task=multiclass, scores=logits", str(path), str(len(data[1]))]


@pytest.fixture(scope="module")
def rust_rank(prefix, tmp_path_factory):
    repository, project = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("rust")
    toolchains.copy_binding("rust", repository / "bindings" / "rust")
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--message=The working tree"]):
        launch.run([*git, *step], cwd=repository)
    (project / "Cargo.toml").write_text(
        f'[package]\nname = "rank"\nedition = "2024"\n\n[dependencies]\nddpeval = {{ git = "{repository.as_uri()}" }}\n'
    )
    (project / "src").mkdir()
    shutil.copy(HERE / "rank.rs", project / "src" / "main.rs")
    target = toolchains.cargo_target("outside")
    toolchains.run("cargo", "build", cwd=project, prefix=prefix, CARGO_TARGET_DIR=target)
    return target / "debug" / "rank"


@pytest.fixture(scope="module")
def go_rank(prefix, tmp_path_factory):
    module = toolchains.copy_binding("go", tmp_path_factory.mktemp("checkout") / "go")
    project = tmp_path_factory.mktemp("go")
    shutil.copy(HERE / "rank.go", project)
    for step in (
        ["mod", "init", "rank"],
        ["mod", "edit", "-require=ddpeval@v1.1.0", f"-replace=ddpeval={module}"],
        ["mod", "tidy"],
        ["build"],
    ):
        toolchains.run("go", *step, cwd=project, prefix=prefix)
    return project / "rank"


def read(output):
    """The language, the bits of the scalars, the rest of the result, and the samples that each rank counted."""
    head, text = output.split("\n\n", 1)
    language, *lines = head.splitlines()
    result = json.loads(text)
    return language, dict(line.split() for line in lines), result, result["coverage"].pop("per_rank")


@pytest.fixture(scope="module")
def alone(arguments, prefix, tmp_path_factory):
    """Runs a program alone. Gives what it printed, and its state."""

    def run(command, *states):
        folder = tmp_path_factory.mktemp("alone")
        printed = read(launch.run([*command, *arguments, *states], cwd=folder, **prefix.env).stdout)
        return printed, folder / f"{printed[0]}.state"

    return run


@pytest.fixture(scope="module")
def single_process(alone):
    return alone([os.environ["DDPEVAL_C_RANK"]])[0][1:3]


def test_the_single_process_values_are_scikit_learns(single_process, data):
    logits, labels = data
    exponentials = np.exp(logits.astype(np.float64))
    scores, one_hot = exponentials / exponentials.sum(axis=1, keepdims=True), np.eye(10)[labels]
    expected = {
        "accuracy": metrics.accuracy_score(labels, logits.argmax(axis=1)),
        "top2": metrics.top_k_accuracy_score(labels, logits, k=2),
        "f1": metrics.f1_score(labels, logits.argmax(axis=1), average="macro"),
        "cross_entropy": metrics.log_loss(labels, scores),
        "auroc": metrics.roc_auc_score(one_hot, scores),
        "average_precision": metrics.average_precision_score(one_hot, scores),
    }
    found = {name: struct.unpack(">d", bytes.fromhex(single_process[0][name]))[0] for name in expected}
    assert found == pytest.approx(expected, rel=1e-6)


def test_a_cargo_git_dependency_evaluates(rust_rank, alone, single_process):
    assert alone([rust_rank])[0] == ("Rust", *single_process, [1797])


def test_a_go_module_evaluates(go_rank, alone, single_process):
    assert alone([go_rank])[0] == ("Go", *single_process, [1797])


@pytest.fixture(scope="module")
def programs(rust_rank, go_rank):
    return {
        "C": [os.environ["DDPEVAL_C_RANK"]],
        "C++": [os.environ["DDPEVAL_CPP_RANK"]],
        "Rust": [rust_rank],
        "Go": [go_rank],
        "Python": [sys.executable, HERE / "rank.py"],
    }


def test_each_language_loads_the_states_of_all_and_prints_the_same_bits(programs, alone, single_process):
    states = [alone(command)[1] for command in programs.values()]
    assert len({state.name for state in states}) == 5
    bits, result = single_process
    for index, (name, command) in enumerate(programs.items()):
        # The first copy of an id counts, so each language's state has its turn.
        printed, _ = alone(command, *states[index + 1 :], *states[: index + 1])
        assert printed == (name, bits, {**result, "coverage": {**result["coverage"], "duplicates": 4 * 1797}}, [1797])


def test_five_languages_on_two_nodes_print_the_single_process_bits_and_save_their_shares(
    programs, arguments, prefix, alone, single_process, tmp_path
):
    lines = (f"{rank} {shlex.join(map(str, command))}\n" for rank, command in enumerate(programs.values()))
    (tmp_path / "programs").write_text("".join(lines))
    options = ["--kill-on-bad-exit", f"--output={tmp_path}/%t.%N.out", f"--error={tmp_path}/%t.err", "--multi-prog"]
    job = launch.slurm(2, 5, *options, tmp_path / "programs", *arguments)
    ended = launch.run(job, timeout=600, check=False, cwd=tmp_path, **prefix.env)
    assert ended.returncode == 0, ended.stderr + "".join(path.read_text() for path in tmp_path.glob("*.err"))

    outputs = sorted(tmp_path.glob("*.out"))
    assert {path.suffixes[0] for path in outputs} == {".n1", ".n2"}
    shards = [360, 360, 359, 359, 359]
    assert [read(path.read_text()) for path in outputs] == [(name, *single_process, shards) for name in programs]
    shares = [tmp_path / f"{name}.state" for name in programs]
    for name, command in programs.items():
        assert alone(command, *shares)[0] == (name, *single_process, [1797])
