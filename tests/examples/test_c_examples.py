"""The C and C++ examples, as real processes: alone, on one machine, under SLURM and under MPI."""

import json
import re
import shutil
from fractions import Fraction
from types import SimpleNamespace

import launch
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import datasets, metrics

TRAINING_SIZE = 1440
MINIMAL = "accuracy 0.8000, AUROC 0.8333"


def figures(path):
    """All of a JSON result but the coverage, which tells how the samples were dealt. Numbers stay text."""
    result = json.loads(path.read_text(), parse_float=str)
    assert result.pop("coverage")["samples"] == 357
    return result


@pytest.fixture(scope="module")
def trained(example, digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    program, weights = example("c/train-digits"), folder / "weights"
    output = launch.run(launch.local(4, program, "--save", weights, "--json", folder / "four.json", digits)).stdout
    score = [program, "--epochs", 0, "--load", weights, digits, "--json"]
    launch.run([*score, folder / "alone.json"])
    return SimpleNamespace(
        output=output,
        weights=weights,
        score=score,
        on_four=figures(folder / "four.json"),
        alone=figures(folder / "alone.json"),
    )


def test_the_data_is_scikit_learns(digits):
    images, labels = datasets.load_digits(return_X_y=True)
    assert np.array_equal(np.loadtxt(digits, delimiter=","), np.column_stack([images, labels]))


def test_the_demo_builds_its_own_library_and_gives_the_same_figures(trained, sources, tmp_path):
    demo = launch.run([sources.parent / "tools" / "demo"], timeout=800, DDPEVAL_BUILD=tmp_path, DDPEVAL_PACKAGES="none")
    # The loss is left out, as its last bits depend on the instruction set.
    exact = re.compile(r"^exact, on any number of ranks +(\S+ +\S+ +\S+) ", flags=re.MULTILINE)
    assert exact.search(demo.stdout)[1] == exact.search(trained.output)[1]


def test_training_learns_and_reports_once(trained):
    epochs = re.findall(r"^epoch +(\d+) .* accuracy (\S+)$", trained.output, flags=re.MULTILINE)
    assert [int(epoch) for epoch, _ in epochs] == list(range(1, 11))
    assert float(epochs[-1][1]) > max(0.88, float(epochs[0][1]))
    assert trained.output.count("support") == 1


def test_the_exact_figures_and_both_shortcuts_are_scikit_learns(trained, digits):
    rows = np.loadtxt(digits, delimiter=",")[TRAINING_SIZE:]
    hidden, output = np.split(np.fromfile(trained.weights, np.float32), [32 * 65])
    hidden, output = hidden.reshape(32, 65), output.reshape(10, 33)
    activations = np.maximum(0, rows[:, :64] / 16 @ hidden[:, :-1].T + hidden[:, -1])
    probabilities = softmax(activations @ output[:, :-1].T + output[:, -1], axis=1)

    def score(ids):
        truth, scores = rows[ids, 64], probabilities[ids]
        return [
            metrics.accuracy_score(truth, scores.argmax(1)),
            metrics.f1_score(truth, scores.argmax(1), average="macro"),
            metrics.roc_auc_score(truth, scores, multi_class="ovr"),
            metrics.log_loss(truth, scores),
        ]

    def printed(title):
        (line,) = [line for line in trained.output.splitlines() if line.startswith(title)]
        return [float(word) for word in line.split()[-4:]]

    padded = np.arange(360) % 357
    per_rank = np.mean([score(padded[rank::4]) for rank in range(4)], axis=0)
    assert printed("exact") == pytest.approx(score(np.arange(357)), abs=2e-6)
    assert printed("pooled") == pytest.approx(score(padded), abs=2e-6)
    assert printed("mean of") == pytest.approx(per_rank, abs=2e-6)
    assert printed("exact") != printed("pooled") != printed("mean of")


def test_four_ranks_score_the_weights_with_the_same_bits_as_one(trained):
    assert trained.on_four == trained.alone


def test_srun_on_two_nodes_scores_the_weights_with_the_same_bits(trained, tmp_path):
    output = launch.run(launch.slurm(2, 5, *trained.score, tmp_path / "result.json")).stdout
    assert "to 5 ranks" in output
    assert figures(tmp_path / "result.json") == trained.alone


def sbatch(*arguments):
    """Submits a job to a cluster of two nodes, waits for it, and prints what SLURM knows of it."""
    # `sbatch --wait` looks only every 2 to 32 seconds.
    wait = 'sbatch "$@" && while [ -n "$(squeue -h)" ]; do sleep 0.2; done; scontrol show job 1'
    return launch.on_cluster(2, "sh", "-c", wait, "-", *arguments)


def submit(script, folder, *arguments, **variables):
    """Runs an sbatch script on two nodes, less its request for GPUs, and returns what the job printed."""
    kept = [line for line in script.read_text().splitlines() if not line.startswith("#SBATCH --gpus")]
    (folder / script.name).write_text("\n".join(kept) + "\n")
    job = launch.run(sbatch("--output=job.out", script.name, *arguments), cwd=folder, timeout=300, **variables).stdout
    output = (folder / "job.out").read_text()
    assert "JobState=COMPLETED" in job and "NodeList=n[1-2]" in job, job + output
    return output


@pytest.mark.parametrize(("script", "ranks"), [("cpu.sbatch", 4), ("gpu.sbatch", 8)])
def test_sbatch_on_two_nodes_scores_the_weights_with_the_same_bits(trained, sources, tmp_path, script, ranks):
    assert f"to {ranks} ranks" in submit(sources / "slurm" / script, tmp_path, *trained.score, "result.json")
    assert figures(tmp_path / "result.json") == trained.alone


def test_torchrun_inside_srun_scores_the_weights_with_the_same_bits(trained, sources, tmp_path):
    if shutil.which("torchrun") is None:
        pytest.skip("needs torchrun")
    script = sources / "slurm" / "torchrun.sbatch"
    assert "to 6 ranks" in submit(script, tmp_path, "--no-python", *trained.score, "result.json", RANKS_PER_NODE=3)
    assert figures(tmp_path / "result.json") == trained.alone


@pytest.fixture(scope="module")
def unbroken(example, digits):
    return launch.run([example("c/score-share"), digits]).stdout


def test_the_unbroken_score_is_scikit_learns(unbroken, digits):
    rows = np.loadtxt(digits, delimiter=",")
    images, labels = rows[:, :64] / 16, rows[:, 64]
    means = [images[:TRAINING_SIZE][labels[:TRAINING_SIZE] == digit].mean(0) for digit in range(10)]
    truth, scores = labels[TRAINING_SIZE:], softmax(-np.square(images[TRAINING_SIZE:, None] - means).sum(2), axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(truth, scores.argmax(1)),
        "f1": metrics.f1_score(truth, scores.argmax(1), average="macro"),
        "auroc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
        "cross_entropy": metrics.log_loss(truth, scores),
    }
    entries = json.loads(unbroken)["entries"]
    assert {name: entries[name]["value"] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_job_array_and_a_merge_print_the_bits_of_an_unbroken_run(example, sources, digits, unbroken, tmp_path):
    script = sources / "slurm" / "array.sbatch"
    job = launch.run(sbatch(script, example("c/score-share"), digits), cwd=tmp_path, timeout=300).stdout
    assert job.count("JobState=COMPLETED") == 4, job + "".join(path.read_text() for path in tmp_path.glob("*.out"))
    shares = sorted(tmp_path.glob("share-*"))
    assert [path.name for path in shares] == [f"share-{task}.state" for task in range(4)]
    assert launch.run([launch.cli(), "merge", *shares, "--json"]).stdout == unbroken


def test_a_share_that_cannot_be_written_leaves_the_earlier_save(example, digits, tmp_path):
    (tmp_path / "share").write_text("earlier")
    (tmp_path / "share.draft").symlink_to("/dev/full")
    done = launch.run([example("c/score-share"), digits, 0, 4, "share"], cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "share: No space left on device\n")
    assert (tmp_path / "share").read_text() == "earlier"


def test_training_runs_across_two_nodes(example, digits, trained):
    output = launch.run(launch.slurm(2, 4, example("c/train-digits"), "--epochs", 1, digits)).stdout
    loss_on_two_nodes, loss_on_one = (float(text.split()[3]) for text in (output, trained.output))
    assert loss_on_two_nodes == pytest.approx(loss_on_one, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage"),
        (["--epochs", "-1", "DIGITS"], "whole number"),
        (["missing.csv"], "missing.csv: No such file"),
        (["short"], "short:1: expected 1797 lines"),
        (["--load", "short", "DIGITS"], "that --save writes"),
        (["--epochs", "0", "--save", "no/folder", "DIGITS"], "no/folder: No such file"),
    ],
)
def test_the_trainer_says_what_is_wrong(example, digits, tmp_path, arguments, message):
    (tmp_path / "short").write_text("1,2,3\n")
    arguments = [digits if argument == "DIGITS" else argument for argument in arguments]
    done = launch.run([example("c/train-digits"), *arguments], cwd=tmp_path, check=False)
    assert done.returncode in (1, 2) and message in done.stderr


@pytest.mark.parametrize("name", ["c/minimal", "cpp/minimal"])
def test_the_minimal_examples_print_one_answer_alone_and_with_an_empty_rank(example, name):
    assert launch.run([example(name)]).stdout.splitlines() == [MINIMAL]
    assert launch.run(launch.local(6, example(name))).stdout.splitlines() == [MINIMAL] * 6


def test_a_programs_own_metrics_are_scikit_learns_in_the_table_and_the_json(example):
    predictions, targets = [2.5, 0, 2, 8, 4.25, 1, 9], [3, -0.5, 2, 7, 6, 4, 6.5]
    expected = {
        "mae": metrics.mean_absolute_error(targets, predictions),
        "pinball": metrics.mean_pinball_loss(targets, predictions, alpha=0.75),
        "median_error": metrics.median_absolute_error(targets, predictions),
    }
    result = json.loads(launch.run(launch.local(3, example("c/own-metric"), "--json")).stdout)
    assert {name: entry["value"] for name, entry in result["entries"].items()} == expected
    assert result["coverage"]["per_rank"] == [3, 2, 2]
    table = launch.run(launch.local(2, example("c/own-metric"))).stdout
    printed = {name: float(value) for name, value in re.findall(r"^(\w+) +([\d.]+)$", table, flags=re.MULTILINE)}
    assert printed == pytest.approx(expected, abs=5e-5)


def test_two_mpi_groups_each_evaluate_their_own_model(example):
    on_loopback = ["--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"]
    mpirun = [
        shutil.which("mpirun.openmpi") or "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        *on_loopback,
        "-n",
        5,
    ]
    output = launch.run([*mpirun, example("c/from-mpi")]).stdout
    lines = sorted(re.findall(r"slope (\S+) on (\d) ranks: mse (\S+)", output))
    assert [line[:2] for line in lines] == [("0.75", "2")] * 2 + [("1.00", "3")] * 3
    assert len(set(lines)) == 2
    for slope, _, mse in lines:
        exact = sum((Fraction(slope) * x - x * x) ** 2 for x in (Fraction(step, 100) for step in range(101))) / 101
        assert float(mse) == pytest.approx(float(exact), rel=1e-13)


def test_two_groups_each_evaluate_a_model_on_named_files(example):
    done = launch.run(launch.local(3, example("c/groups")))
    assert sorted(done.stdout.splitlines()) == ["model 0: loss 1.00", "model 1: loss 0.50"]
    assert "note, rank 2: ddpeval_finish took " in done.stderr
