"""A throwaway Redis on loopback. It saves nothing, so a restart loses every message."""

import shutil

from tests.support.ports import free_port
from tests.support.processes import Process


def has_redis():
    return bool(shutil.which("redis-server"))


class Redis:
    def __init__(self, folder, *options):
        self.folder, self.port, self.options = folder, free_port(), options
        self.url = f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = Process([*command, *self.options], cwd=self.folder)
        self.process.says("Ready to accept")

    def kill(self):
        self.process.kill()
