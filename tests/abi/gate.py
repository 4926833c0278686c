"""Compares the ABI with baseline.abi. Run as a program, it renews the baseline.

The library is built without debug information, and with it would show its internals too. So the types come from an
outline: a library with the header's functions, empty, and the real one's version script and soname. The compiler holds
the real definitions to that same header, and the real library's symbols are compared with the baseline as they are.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HEADER = ROOT / "include" / "ddpeval.h"
RELEASED_HEADERS = {version: HERE / f"v{version}" / "ddpeval.h" for version in ("1.0", "1.1")}
FROZEN_HEADER = RELEASED_HEADERS["1.0"]
BASELINE = HERE / "baseline.abi"
SONAME = "libddpeval.so.1"
CC = shlex.split(os.environ.get("CC", "cc"))


def run(*command, check=True, cwd=None):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True, check=False)
    if check and done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def complaint(*command):
    """What `command` printed if it failed, else nothing."""
    done = run(*command, check=False)
    return f"status {done.returncode}\n{done.stdout}{done.stderr}" if done.returncode != 0 else ""


def code(header):
    return re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)


def prototypes(header):
    """Each function's declaration, by name."""
    declarations = re.finditer(r"^\w[\w *]*\b(ddpeval_\w+)\([^;]*\)(?=;)", code(header), flags=re.MULTILINE)
    return {match[1]: match[0] for match in declarations}


def build_outline(header, folder):
    bodies = [f"{prototype} {{ __builtin_trap(); }}" for prototype in prototypes(header).values()]
    (folder / "outline.c").write_text("\n".join(["#include <ddpeval.h>", *bodies, ""]))
    exports = ROOT / "src" / "capi" / "ddpeval.map"
    link = ["-shared", "-nostdlib", f"-Wl,--version-script={exports},-soname,{SONAME}"]
    run(*CC, "-std=c99", "-g", "-fPIC", "-I", header.parent, "outline.c", *link, "-o", SONAME, cwd=folder)
    return folder / SONAME


def differences(library):
    return complaint("abidiff", "--no-default-suppression", "--no-architecture", BASELINE, library)


def layout_faults(header):
    """Released fields that have moved, and padding that the compiler had to add."""
    return complaint(*CC, "-std=c11", "-Wpadded", "-Werror", "-fsyntax-only", "-I", header.parent, HERE / "layout.c")


def constants(header, released, folder):
    """The values in `header` of the constants that a released one has. abidiff sees none of them."""
    names = sorted(set(re.findall(r"\bDDPEVAL_(?!H\b|VERSION_MINOR|VERSION_PATCH)\w+", code(released))))
    prints = [f'printf("%g\\n", (double){name});' for name in names]
    lines = ["#include <ddpeval.h>", "#include <stdio.h>", "int main(void) {", *prints, "}"]
    (folder / "constants.c").write_text("\n".join(lines))
    run(*CC, "-I", header.parent, "constants.c", "-o", "constants", cwd=folder)
    return dict(zip(names, run(folder / "constants").stdout.split(), strict=True))


def breaks(header, folder):
    """What `header` does to programs built against a release, whatever the baseline says."""
    changed = set()
    for released in RELEASED_HEADERS.values():
        before, current = constants(released, released, folder), constants(header, released, folder)
        changed |= {f"{name} was {before[name]}, is {now}\n" for name, now in current.items() if now != before[name]}
    return "".join(sorted(changed)) + layout_faults(header)


def renew():
    with tempfile.TemporaryDirectory() as scratch:
        if faults := breaks(HEADER, Path(scratch)):
            sys.exit(f"the header breaks programs built against a release, so the baseline stays as it is:\n{faults}")
        anywhere = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-architecture", "--no-elf-needed"]
        outline = build_outline(HEADER, Path(scratch))
        BASELINE.write_text(run("abidw", *anywhere, "--type-id-style", "hash", outline).stdout)


if __name__ == "__main__":
    renew()
