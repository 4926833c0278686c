"""The package as a user gets it: by pip, away from the checkout and from any build."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import launch
import pytest

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
import json, sys, ddpeval
comm = ddpeval.Communicator()
with ddpeval.begin(comm, "auroc", task="binary") as session:
    session.update(prediction=[[0.1, 0.2], [0.8, 0.9]][comm.rank], target=[0, 1])
    value = session.finish()["auroc"]
highway = sorted({line.split()[-1] for line in open("/proc/self/maps") if "libhwy" in line})
sys.stdout.write(json.dumps([value, ddpeval.__file__, *highway]) + "\\n")
"""


def git(*arguments, cwd):
    return subprocess.run(["git", *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


def not_sources(folder, names):
    builds = [name for name in names if Path(folder, name, "meson-private").exists()]
    return [*builds, *shutil.ignore_patterns(".*", "target", "__pycache__")(folder, names)]


def pip_install(requirement, environment, *options, **variables):
    """Installs into a new virtual environment that sees this one's NumPy and build tools. Uses no network."""
    launch.run([sys.executable, "-m", "venv", "--without-pip", environment])
    # Not by --system-site-packages, since this one may be a virtual environment too.
    (packages,) = environment.glob(f"lib/python{sysconfig.get_python_version()}/site-packages")
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    command = [environment / "bin" / "python", "-m", "pip", "install", *offline, *options, requirement]
    launch.run(command, timeout=1500, cwd=environment, PYTHONPATH="", **variables)


def check_evaluates(environment):
    command = [environment / "bin" / "ddpeval", "run", "-n", "2", "--", environment / "bin" / "python", "-c", PROGRAM]
    lines = launch.run(command, cwd=environment, PYTHONPATH="", LD_LIBRARY_PATH="").stdout.splitlines()
    assert len(lines) == 2
    for value, *files in map(json.loads, lines):
        assert value == 0.75
        assert all(Path(file).is_relative_to(environment) for file in files), files


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """A virtual environment with the package from a git URL, and the wheel that pip built for it."""
    scratch = tmp_path_factory.mktemp("package").resolve()
    repository = scratch / "repository"
    shutil.copytree(ROOT, repository, ignore=not_sources)
    git("init", "-q", cwd=repository)
    git("add", ".", cwd=repository)
    git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Snapshot", cwd=repository)
    # pip keeps the wheel of a URL that names a commit. Compiling the library is what costs, so do it once.
    url = f"git+file://{repository}@{git('rev-parse', 'HEAD', cwd=repository).strip()}"
    quick = [
        f"--config-settings=setup-args=-D{option}" for option in os.environ.get("DDPEVAL_WHEEL_OPTIONS", "").split()
    ]
    options = ["--cache-dir", scratch / "cache", "--config-settings=build-dir=build", *quick]
    pip_install(url, scratch / "first", *options, TMPDIR=scratch)
    shutil.rmtree(repository)
    (wheel,) = (scratch / "cache").rglob("ddpeval-*.whl")
    return scratch / "first", wheel


def test_pip_installs_from_a_git_url_with_the_library_and_the_command(from_git):
    check_evaluates(from_git[0])


def test_the_wheel_installs_elsewhere_and_holds_the_package_alone(from_git, tmp_path):
    wheel = from_git[1]
    pip_install(wheel, tmp_path.resolve() / "second")
    check_evaluates(tmp_path.resolve() / "second")

    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = {f"ddpeval/{path.name}" for path in (ROOT / "bindings/python/ddpeval").iterdir() if path.is_file()}
    assert sources - names == {"ddpeval/meson.build"}
    assert {name.split("/")[0] for name in names} == {"ddpeval"}
