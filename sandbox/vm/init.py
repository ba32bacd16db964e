"""The guest's first process: standard library only, for Python 3.9 or later.

It stays root, to reset the clock and the random state when the host says. Its child is the runner,
confined as in a container.
"""

from __future__ import annotations

import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import sys
import time
from importlib import import_module
from typing import Any

HERE = "/.vm"
NOBODY = 65534
GROUP = "/.vm/cgroup/tool"
RDONLY, NOSUID, NODEV, REMOUNT, BIND = 1, 2, 4, 32, 4096
NEWNS, NEWPID = 0x20000, 0x20000000
RNDADDENTROPY, RNDRESEEDCRNG, SIOCSIFFLAGS, NO_NEW_PRIVS = 0x40085203, 0x5207, 0x8914, 38
SETTINGS = {
    "net/ipv4/ip_unprivileged_port_start": 0,
    "user/max_user_namespaces": 0,
    "kernel/modules_disabled": 1,
    "kernel/dmesg_restrict": 1,
}
libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    given = (each.encode() if isinstance(each, str) else each for each in arguments)
    if getattr(libc, name)(*given):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, flags: int = 0, options: str = "") -> None:
    """`source` is a file system's type, or with BIND a path."""
    os.makedirs(target, exist_ok=True)
    call("mount", source, target, source, ctypes.c_ulong(flags), options)


def write(path: str, value: object) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.write(descriptor, str(value).encode())
    os.close(descriptor)


def set_up(config: dict[str, Any]) -> None:
    for kind, target in (("devtmpfs", "/dev"), ("proc", "/proc"), ("cgroup2", f"{HERE}/cgroup")):
        mount(kind, target)
    for target in ("/tmp", "/dev/shm"):
        mount("tmpfs", target, NOSUID | NODEV, f"mode=1777,size={config['disk']}")
    for name in config["modules"]:
        with open(f"{HERE}/{name}", "rb") as file:
            module = file.read()
        call("syscall", 175, module, ctypes.c_ulong(len(module)), "")  # init_module
    for name, value in SETTINGS.items():
        write(f"/proc/sys/{name}", value)
    write(f"{HERE}/cgroup/cgroup.subtree_control", "+memory +pids +cpu")
    os.mkdir(GROUP)
    for name, value in config["limits"].items():
        write(f"{GROUP}/{name}", value)
    write("/etc/hosts", config["hosts"])
    socket.sethostname("sandbox")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))
    os.environ.clear()
    os.environ.update(config["environment"])


def open_port(number: int) -> int:
    for _ in range(500):
        if names := [
            name for name in os.listdir("/dev") if name.startswith("vport") and name.endswith(f"p{number}")
        ]:
            break
        time.sleep(0.02)
    else:
        sys.exit("This kernel has no virtio_mmio or virtio_console, built in or as .ko or .ko.xz files.")
    port = os.open(f"/dev/{names[0]}", os.O_RDWR)
    select.select([], [port], [])  # until the host's end is known to be there
    return port


def run_runner(stream: int) -> None:
    write(f"{GROUP}/cgroup.procs", 0)
    call("unshare", NEWNS)
    mount("proc", "/proc", NOSUID | NODEV)
    mount(GROUP, "/sys/fs/cgroup", BIND)
    mount("none", "/", REMOUNT | BIND | RDONLY | NOSUID)
    call("prctl", NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.dup2(stream, 0)
    os.dup2(stream, 1)
    sent = json.loads(sys.stdin.buffer.readline())
    boot: dict[str, Any] = {"__name__": "boot"}
    exec(sent["modules"]["_runner.boot"], boot)
    sys.meta_path.insert(0, boot["SentModules"](sent["modules"]))
    for name in sent["modules"]:  # before the snapshot, since emulated Python is slow
        import_module(name)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.closerange(3, 64)
    sys.modules["_runner.supervisor"].main(sent["options"])


def reset(device: int, order: bytes) -> None:
    """Clones start with the same random state and the same clock, and a pause stops the clock."""
    nanoseconds, entropy = int.from_bytes(order[:8], "big"), order[8:]
    time.clock_settime_ns(time.CLOCK_REALTIME, nanoseconds)
    fcntl.ioctl(device, RNDADDENTROPY, struct.pack("ii", 8 * len(entropy), len(entropy)) + entropy)
    fcntl.ioctl(device, RNDRESEEDCRNG)


def main() -> None:
    with open(f"{HERE}/config.json") as file:
        config = json.load(file)
    set_up(config)
    stream, control = open_port(1), open_port(2)
    os.write(control, b"listening\n")
    call("unshare", NEWPID)
    if (runner := os.fork()) == 0:
        run_runner(stream)
    device = os.open("/dev/urandom", os.O_WRONLY)
    ended = libc.syscall(434, runner, 0)  # pidfd_open, which not every Python has
    while ended not in select.select([control, ended], [], [])[0]:
        reset(device, os.read(control, 4096))
        os.write(control, b"done\n")
    # If the runner was killed, it could not say why.
    with open(f"{GROUP}/memory.events") as file:
        header = json.dumps({"type": "exit", "oom": "oom_kill 0" not in file.read()}).encode()
    os.write(stream, struct.pack("!2sII", b"\xf5K", len(header), 0) + header)
    os.read(control, 1)


if __name__ == "__main__":
    main()
