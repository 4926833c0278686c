"""Projects outside the checkout find the library in each documented way, and run an evaluation."""

import os
import shlex
import shutil
from pathlib import Path

import installation
import launch
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
ON_TWO_RANKS = ["accuracy 0.8000, AUROC 0.8333"] * 2


@pytest.fixture(scope="module")
def build():
    return Path(os.environ["DDPEVAL_BUILD"])


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    return installation.install(build, tmp_path_factory.mktemp("installed"))


def run_on_two_ranks(root, program, **variables):
    return launch.run([root / "bin" / "ddpeval", "run", "-n", 2, "--", program], **variables).stdout.splitlines()


def headers(*folders):
    return {path.relative_to(folder): path.read_bytes() for folder in folders for path in folder.rglob("*.h*")}


def test_the_c_cpp_and_libtorch_headers_are_installed_and_no_others(prefix):
    public = [ROOT / "include", ROOT / "bindings" / "cpp" / "include", ROOT / "bindings" / "libtorch" / "include"]
    assert headers(prefix.root / "include") == headers(*public)


def test_the_installed_library_holds_no_path_into_the_build(prefix, build):
    for binary in (prefix.lib / "libddpeval.so", prefix.root / "bin" / "ddpeval"):
        assert str(build) not in launch.run(["readelf", "--dynamic", binary]).stdout


@pytest.mark.parametrize(
    ("compiler", "fallback", "standard", "source"),
    [("CC", "cc", "c11", "c/minimal.c"), ("CXX", "c++", "c++17", "cpp/minimal.cpp")],
)
def test_pkg_config_builds_a_trainer(prefix, tmp_path, compiler, fallback, standard, source):
    flags = launch.run(["pkg-config", "--cflags", "--libs", "ddpeval"], **prefix.env).stdout
    copy = shutil.copy(EXAMPLES / source, tmp_path)
    launch.run(
        [
            *shlex.split(os.environ.get(compiler, fallback)),
            f"-std={standard}",
            "-pedantic-errors",
            copy,
            *shlex.split(flags),
        ],
        cwd=tmp_path,
    )
    assert run_on_two_ranks(prefix.root, tmp_path / "a.out", **prefix.env) == ON_TWO_RANKS


def needs_the_shared_library(program):
    return "libddpeval" in launch.run(["readelf", "--dynamic", program]).stdout


def test_the_archive_has_the_shared_librarys_symbols_and_no_others(prefix):
    def symbols(*arguments):
        lines = launch.run(["nm", "--defined-only", *arguments]).stdout.splitlines()
        return {fields[2].split("@")[0] for fields in map(str.split, lines) if len(fields) == 3 and fields[1] != "A"}

    assert symbols("--extern-only", prefix.lib / "libddpeval.a") == symbols("--dynamic", prefix.lib / "libddpeval.so")


@pytest.mark.parametrize(("compiler", "source"), [("cc", "c/minimal.c"), ("c++", "cpp/minimal.cpp")])
def test_pkg_config_builds_a_trainer_with_the_archive(prefix, tmp_path, compiler, source):
    flags = launch.run(["pkg-config", "--cflags", "--libs", "ddpeval-static"], **prefix.env).stdout
    launch.run([compiler, EXAMPLES / source, "-Wl,--as-needed", *shlex.split(flags)], cwd=tmp_path)
    assert not needs_the_shared_library(tmp_path / "a.out")
    assert run_on_two_ranks(prefix.root, tmp_path / "a.out") == ON_TWO_RANKS


def configure_with_cmake(prefix, folder, version="1.0", target="ddpeval"):
    if shutil.which("cmake") is None:
        pytest.skip("needs cmake")
    project = (EXAMPLES / "cmake" / "CMakeLists.txt").read_text()
    project = project.replace("ddpeval 1.0", f"ddpeval {version}").replace("::ddpeval", f"::{target}")
    (folder / "CMakeLists.txt").write_text(project)
    shutil.copy(EXAMPLES / "c" / "minimal.c", folder)
    return launch.run(["cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix.root}"], cwd=folder, check=False)


@pytest.mark.parametrize("target", ["ddpeval", "static"])
def test_cmake_builds_a_trainer_from_a_moved_prefix(prefix, tmp_path, target):
    configured = configure_with_cmake(prefix, tmp_path, target=target)
    assert configured.returncode == 0, configured.stderr
    launch.run(["cmake", "--build", "build"], cwd=tmp_path)
    assert needs_the_shared_library(tmp_path / "build" / "trainer") == (target != "static")
    assert run_on_two_ranks(prefix.root, tmp_path / "build" / "trainer") == ON_TWO_RANKS


def test_cmake_accepts_only_versions_that_this_one_serves(prefix, tmp_path):
    wanted = {"1": True, "0.5...<2": True, "0.9": False, "1.99": False, "2": False, "0.5...<1": False}
    assert {version: configure_with_cmake(prefix, tmp_path, version).returncode == 0 for version in wanted} == wanted


def test_the_release_archive_builds_as_a_subproject_and_installs(build, tmp_path):
    """One unoptimised build serves for both. The archive holds the last commit, whatever the working tree has."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    launch.run(["meson", "dist", "-C", build, "--no-tests", "--allow-dirty", "--formats=gztar"])
    archive = max((build / "meson-dist").glob("ddpeval-*.tar.gz"), key=os.path.getmtime)
    (tmp_path / "subprojects" / "ddpeval").mkdir(parents=True)
    launch.run(["tar", "-xf", archive, "--strip-components=1"], cwd=tmp_path / "subprojects" / "ddpeval")
    shutil.copy(EXAMPLES / "meson" / "meson.build", tmp_path)
    shutil.copy(EXAMPLES / "cpp" / "minimal.cpp", tmp_path)

    root = tmp_path / "prefix"
    options = [
        "--buildtype=plain",
        "--force-fallback-for=ddpeval",
        "-Dddpeval:cuda=disabled",
        "-Dddpeval:nccl=disabled",
    ]
    quicker = "-Dcpp_args=-DHWY_COMPILE_ONLY_STATIC"
    setup = ["meson", "setup", "build", f"--prefix={root}", "--libdir=lib", *options, quicker]
    launch.run(setup, cwd=tmp_path, CXX=os.environ.get("CXX", "c++"))  # Without ccache, headers are precompiled.
    launch.run(["meson", "install", "-C", "build"], cwd=tmp_path, timeout=1200)
    assert run_on_two_ranks(root, tmp_path / "build" / "trainer") == ON_TWO_RANKS
    flags = launch.run(["pkg-config", "--cflags", "--libs", "ddpeval"], PKG_CONFIG_PATH=root / "lib" / "pkgconfig")
    assert flags.stdout.split() == [f"-I{root}/include", f"-L{root}/lib", "-lddpeval"]
