"""A program built against any 1.x header runs on this library."""

import os
import re
import shutil
from pathlib import Path

import gate
import launch
import pytest


@pytest.fixture(autouse=True)
def _abigail():
    if shutil.which("abidiff") is None:
        pytest.skip("needs abidiff")


@pytest.fixture
def library():
    return Path(os.environ["DDPEVAL_LIBRARY"])


def exports(library):
    """The version node of each symbol that the library defines. The nodes' own symbols are left out."""
    lines = gate.run("nm", "--dynamic", "--defined-only", "--with-symbol-versions", library).stdout.splitlines()
    symbols = [name.partition("@@") for _, kind, name in map(str.split, lines) if kind != "A"]
    return {name: node for name, _, node in symbols}


def test_the_exports_are_the_headers_functions_each_under_a_version_node(library):
    found = exports(library)
    assert found.keys() == gate.prototypes(gate.HEADER).keys()
    assert all(re.fullmatch(r"DDPEVAL_1\.\d+", node) for node in found.values())


@pytest.mark.parametrize("version", gate.RELEASED_HEADERS)
def test_the_version_nodes_hold_what_they_were_released_with(library, version):
    nodes = [f"DDPEVAL_1.{minor}" for minor in range(int(version.partition(".")[2]) + 1)]
    found = {name for name, node in exports(library).items() if node in nodes}
    assert found == gate.prototypes(gate.RELEASED_HEADERS[version]).keys()


def test_the_library_loads_only_highway_and_the_systems_own_libraries(library):
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?(.*?)\.so", gate.run("readelf", "--dynamic", library).stdout))
    system = {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++", "asan", "ubsan", "tsan"}
    assert {name for name in needed - system if not name.startswith("ld-")} == {"hwy", "hwy_contrib"}


def test_the_soname_is_the_major_version(library):
    assert f"Library soname: [{gate.SONAME}]" in gate.run("readelf", "--dynamic", library).stdout


def test_the_librarys_symbols_match_the_baseline(library, tmp_path):
    gate.run("strip", "--strip-debug", library, "-o", tmp_path / library.name)
    assert gate.differences(tmp_path / library.name) == ""


def test_the_headers_types_match_the_baseline(tmp_path):
    changes = gate.differences(gate.build_outline(gate.HEADER, tmp_path))
    assert changes == "", f"{changes}\nIf this only adds to the ABI, run: python3 tests/abi/gate.py"


def test_released_fields_and_constants_are_unchanged_and_nothing_is_padded(tmp_path):
    assert gate.breaks(gate.HEADER, tmp_path) == ""


def test_the_baseline_names_no_folder():
    assert not re.search(r"='[^']*/", gate.BASELINE.read_text())


@pytest.mark.parametrize("language", [("c", "c99"), ("c++", "c++11")], ids=lambda pair: pair[1])
def test_the_header_stands_alone_in_old_dialects(language):
    name, standard = language
    strict = [f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert gate.complaint(*gate.CC, "-x", name, *strict, gate.HEADER) == ""


def test_the_frozen_client_calls_every_function_of_its_header():
    client = gate.FROZEN_HEADER.with_name("client.c").read_text()
    assert [name for name in gate.prototypes(gate.FROZEN_HEADER) if f"{name}(" not in client] == []


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_frozen_client_runs(ranks):
    output = launch.run(launch.local(ranks, os.environ["DDPEVAL_FROZEN_CLIENT"])).stdout
    assert output.splitlines() == [f"1.0 client passed on {ranks}"] * ranks


def edited_header(folder, old, new):
    text = gate.HEADER.read_text()
    assert text.count(old) == 1
    (folder / "ddpeval.h").write_text(text.replace(old, new))
    return folder / "ddpeval.h"


@pytest.mark.parametrize(
    ("old", "new", "struct"),
    [
        ("    int64_t step;", "    int64_t inserted;\n    int64_t step;", "ddpeval_config"),
        ("    int64_t kind;", "    int32_t kind;", "ddpeval_entry"),
        ("uint8_t code;\n    uint8_t bits;", "uint8_t bits;\n    uint8_t code;", "ddpeval_dtype"),
        ("char message[1012];", "char message[2036];", "ddpeval_error"),
    ],
    ids=["inserted", "narrowed", "swapped", "grown without a size"],
)
def test_breaking_a_struct_fails_the_gate(tmp_path, old, new, struct):
    header = edited_header(tmp_path, old, new)
    assert struct in gate.differences(gate.build_outline(header, tmp_path))
    assert struct in gate.breaks(header, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("int32_t root, double pad,", "int32_t root, float pad,", "ddpeval_gather"),
        ("double heartbeat_timeout;", "int64_t heartbeat_timeout;", "heartbeat_timeout"),
        ("void ddpeval_comm_cancel(ddpeval_comm *comm);", "", "ddpeval_comm_cancel"),
    ],
    ids=["parameter", "field of the same size", "removed function"],
)
def test_changing_a_type_or_a_function_fails_the_gate(tmp_path, old, new, named):
    assert named in gate.differences(gate.build_outline(edited_header(tmp_path, old, new), tmp_path))


def test_renumbering_a_constant_fails_the_gate(tmp_path):
    header = edited_header(tmp_path, "DDPEVAL_MAX = 2", "DDPEVAL_MAX = 3")
    assert gate.breaks(header, tmp_path) == "DDPEVAL_MAX was 2, is 3\n"


@pytest.mark.parametrize(("field", "padded"), [("int64_t later;", False), ("int32_t later;", True)])
def test_a_sized_struct_may_grow_at_its_end_if_that_adds_no_padding(tmp_path, field, padded):
    header = edited_header(tmp_path, "} ddpeval_batch;", f"    {field}\n}} ddpeval_batch;")
    faults = gate.breaks(header, tmp_path)
    assert "padding" in faults if padded else faults == ""
