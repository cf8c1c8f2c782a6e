"""A library compiled for AArch64, which runs in QEMU and stands in for one that cffi opened."""

import ctypes
import re
import struct
import subprocess
from functools import partial
from pathlib import Path

from codegen.native import loader

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


def build_server(folder):
    source = Path(__file__).with_name("server.c")
    subprocess.run([COMPILER, source, "-ldl", "-o", folder / "server"], check=True)
    return folder / "server"


class EmulatedLibrary:
    def __init__(self, server, path):
        command = [EMULATOR, "-L", "/usr/aarch64-linux-gnu", server, path]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._addresses = {}  # of each array that was ever passed, which this keeps alive
        self._exchanges = []  # the arrays that the C keeps using after codegen_create

    def __getattr__(self, name):
        return partial(self._call, name)

    def _call(self, name, *arguments):
        ffi = loader.ffi()
        result, kinds = re.search(rf"(\S+ \*?){name}\((.*?)\)", loader._INTERFACE, re.S).groups()
        words, reals, shared = [], [], list(self._exchanges)
        for kind, value in zip(kinds.split(","), arguments, strict=True):
            if isinstance(value, bytes):
                value = ffi.new("uint8_t[]", value + b"\0")
            if isinstance(value, ffi.CData):
                # A workspace, of char, is the C's alone.
                if value and ffi.typeof(value).item.cname != "char":
                    shared.append(value)
                value = self._address(value) if value else 0
            (reals if re.fullmatch(r"\s*double \w+", kind) else words).append(value)

        for array in shared:
            self._send(">", [self._address(array), ffi.sizeof(array)], content=ffi.buffer(array))
        returned = self._invoke(name, words, reals)
        for array in shared:
            self._send("<", [self._address(array), ffi.sizeof(array)])
            if (content := self.process.stdout.read(ffi.sizeof(array))) != ffi.buffer(array)[:]:
                ffi.buffer(array)[:] = content
        if name in ("codegen_create", "codegen_copy"):
            self._exchanges.append(arguments[2])
        return ctypes.c_int(returned).value if result == "int " else returned

    def _address(self, array):
        if id(array) not in self._addresses:
            address = self._invoke("calloc", [loader.ffi().sizeof(array), 1])
            self._addresses[id(array)] = address, array
        return self._addresses[id(array)][0]

    def _invoke(self, name, words, reals=()):
        self._send(name, words, reals)
        return struct.unpack("q", self.process.stdout.read(8))[0]

    def _send(self, name, words, reals=(), content=b""):
        padded = [*[*words, *[0] * 6][:6], *[*reals, *[0] * 4][:4]]
        self.process.stdin.write(struct.pack("32s6q4d", name.encode(), *padded) + content[:])
        self.process.stdin.flush()
