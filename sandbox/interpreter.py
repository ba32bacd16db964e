"""The host's Python, which the `process` rung runs and the default image is made from."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from sandbox.errors import Missing

_DESCRIBE = """
import json, os, ssl, sys, sysconfig
assert sys.version_info >= (3, 11)
print(json.dumps({
    "executable": os.path.realpath(sys.executable),
    "prefix": sys.base_prefix,
    "library": sysconfig.get_path("stdlib"),
    "version": sys.version,
    "certificates": ssl.get_default_verify_paths().cafile,
}))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    prefix: str
    library: str
    version: str
    certificates: str | None


@cache
def host_interpreter() -> Interpreter:
    """The system's own if it is new enough: it is smaller, and an unprivileged user can read it."""
    system = ["/usr/bin/python3"] if sys.platform == "linux" else []
    for candidate in (*system, sys.executable):
        try:
            found = subprocess.run(
                [candidate, "-I", "-S", "-c", _DESCRIBE], capture_output=True, check=True, env={}
            )
        except (OSError, subprocess.CalledProcessError):
            continue
        return Interpreter(**json.loads(found.stdout))
    raise Missing("No Python 3.11 or later with the ssl module was found for sandboxes to run.")
