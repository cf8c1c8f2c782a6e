"""Which instructions this CPU has, and which of them to compile for."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from codegen.errors import BuildError, unknown_name

# For each choice of CODEGEN_ISA: the compiler's flags, and the CPU features that it takes.
_BASE = "-march=x86-64"
_X86 = {
    "native": (["-march=native"], set[str]()),
    "avx512": (
        [_BASE, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
        {"avx512f", "avx512dq", "avx512vl", "fma"},
    ),
    "avx2": ([_BASE, "-mavx2", "-mfma"], {"avx2", "fma"}),
    "sse2": ([_BASE], set()),
}
_ARM = {"native": (["-mcpu=native"], set[str]()), "neon": ([], set())}
_BY_MACHINE = {"x86_64": _X86, "amd64": _X86, "aarch64": _ARM, "arm64": _ARM}


@cache
def _cpuinfo() -> str:
    return Path("/proc/cpuinfo").read_text()


@cache
def features() -> frozenset[str]:
    """Code built where these were the features runs wherever they all are."""
    if sys.platform == "linux":
        listed = re.findall(r"^(?:flags|Features|isa)\s*:(.*)", _cpuinfo(), re.MULTILINE)[:1]
        names = " ".join(listed).split()
    else:
        info = subprocess.run(["sysctl", "hw.optional"], capture_output=True, text=True).stdout
        names = re.findall(r"^hw\.optional\.(?:arm\.)?(\w+?)(?:_0)?: 1$", info, re.MULTILINE)
    return frozenset([sys.platform, platform.machine(), *names])


@cache
def _is_zen4() -> bool:
    """The one family whose AVX-512 runs on 256-bit units. Older compilers cannot tell."""
    if not {"linux", "avx512f"} <= features():
        return False
    return bool(re.search(r"AuthenticAMD\s+cpu family\s*: 25\b", _cpuinfo()))


def cores() -> int:
    """How many this process may use."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(allowed) if allowed else os.cpu_count() or 1


def _choices() -> dict[str, tuple[list[str], set[str]]]:
    vector = _BY_MACHINE.get(platform.machine().lower(), {"native": ([], set())})
    return {**vector, "scalar": (["-DVECTOR_BYTES=0"], set())}


def instruction_sets() -> list[str]:
    """The values of CODEGEN_ISA that this CPU can run."""
    return [name for name, (_, needed) in _choices().items() if needed <= features()]


def target_flags() -> list[str]:
    flags = _choices()[_target()][0]
    return [*flags, "-DSPLITS_512_BITS"] if _target() == "native" and _is_zen4() else flags


def target_features() -> frozenset[str]:
    """What code built with `target_flags` may use."""
    if _target() == "native":
        return features()
    return frozenset([sys.platform, platform.machine(), *_choices()[_target()][1]])


def _target() -> str:
    chosen = os.environ.get("CODEGEN_ISA", "").strip().lower() or "native"
    if chosen not in instruction_sets():
        raise BuildError(unknown_name("CODEGEN_ISA for this CPU", chosen, instruction_sets()))
    return chosen
