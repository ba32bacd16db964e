"""Several web processes on one port, for the scaled size. One Python process can use only one core."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Semaphore

from secondkey.startup import open_data
from secondkey_common.errors import Refusal

CHECK_SECONDS = 1
logger = logging.getLogger(__name__)


def supervise(
    listener: socket.socket, count: int, *, on_ready: Callable[[], None], on_stopping: Callable[[], None]
) -> None:
    """Until a signal stops it. A process that ends after all were ready is replaced."""
    context, stopping = multiprocessing.get_context("spawn"), threading.Event()
    ready = context.Semaphore(0)

    def start() -> BaseProcess:
        process = context.Process(target=_serve, args=(listener, ready))
        process.start()
        return process

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    processes = [start() for _ in range(count)]
    try:
        for _ in processes:
            while not ready.acquire(timeout=CHECK_SECONDS):
                if stopping.is_set():
                    return
                if not all(each.is_alive() for each in processes):
                    raise Refusal("A web process could not start. Its log says why.")
        on_ready()
        while not stopping.wait(CHECK_SECONDS):
            for place, process in enumerate(processes):
                if not process.is_alive():
                    logger.error(
                        "Web process %s ended with %s, and is replaced", process.pid, process.exitcode
                    )
                    processes[place] = start()
        on_stopping()
    finally:
        listener.close()
        for process in processes:
            process.terminate()
        for process in processes:
            process.join()


def _serve(listener: socket.socket, ready: Semaphore) -> None:
    os.setpgrp()  # so that Ctrl-C reaches it only through its parent. A second signal would cut calls off
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    open_data()
    from secondkey.runtime.server import Server

    Server(on_ready=ready.release).run([listener])


def _stop_when_orphaned() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
