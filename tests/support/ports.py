import random
import socket
from contextlib import suppress

# Below the ports that the kernel gives to outgoing connections and to listeners on port 0.
PORTS = range(20_000, 32_768)

_claims = []


def free_port():
    """A port that stays free until its server starts, and while that server is down.

    Its UDP twin is held as a claim, so that no test in another process is given it too.
    """
    for port in random.SystemRandom().sample(PORTS, 1000):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim, socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _claims.append(claim.dup())
            return port
    raise RuntimeError("No port is free.")
