"""Importing pyghostty without parsing its C declarations, which would double a keeper's start.

cffi can write out what it has parsed. A machine's first keeper does that, and the others give
pyghostty the result when it asks for a parser.
"""

import importlib.util
import io
import runpy
import sys
import zlib
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from admin_policy.datadir import DataDir, write_atomically


def import_pyghostty(data: DataDir) -> None:
    parsed = data.run_file(f"ghostty-{_fingerprint()}.py")
    if parsed.exists():
        sys.modules["cffi"] = _cffi_that_gives(runpy.run_path(str(parsed))["ffi"])
        importlib.import_module("pyghostty")
        del sys.modules["cffi"]
    else:
        ffi, source = importlib.import_module("pyghostty").ffi, io.StringIO()
        ffi.set_source("ghostty", None)
        with redirect_stdout(None):
            ffi.emit_python_code(source)
        with suppress(OSError):  # On a full disk, the next keeper parses them too.
            write_atomically(parsed, source.getvalue().encode())


def _fingerprint() -> int:
    """What one version of cffi or pyghostty wrote must not be read by another."""
    spec: Any = importlib.util.find_spec("pyghostty")
    sources = [path.read_bytes() for path in sorted(Path(spec.origin).parent.glob("*.py"))]
    version: str = importlib.import_module("_cffi_backend").__version__
    return zlib.crc32(b"".join([version.encode(), *sources]))


def _cffi_that_gives(ffi: Any) -> ModuleType:
    members = {name: getattr(ffi, name) for name in dir(ffi) if not name.startswith("_")}
    cffi = ModuleType("cffi")
    vars(cffi)["FFI"] = lambda: SimpleNamespace(**members, cdef=lambda declarations: None)
    return cffi
