"""`secondkey` as an operator runs it: in processes of its own, on a data folder of its own."""

import json
import os
import re
import subprocess
import sys
import threading

from tests.support.clients import AgentClient, PersonClient
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.postgres import database_settings
from tests.support.waiting import eventually

SECONDKEY = [sys.executable, "-m", "secondkey"]


class Process:
    """A running command, with all that it has printed."""

    def __init__(self, command, **options):
        self.output = ""
        self.popen = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                self.output += line

    def says(self, pattern, seconds=120):
        """The match, once it has printed one."""

        def look():
            is_over = not self._reader.is_alive()
            found = re.search(pattern, self.output)
            assert found or not is_over, f"it ended without saying {pattern}:\n{self.output}"
            return found

        return eventually(look, seconds)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.popen.terminate()
        try:
            status = self.popen.wait(60)
        finally:
            self.kill()
        self._reader.join(5)
        return status


class Instance:
    command = SECONDKEY

    def __init__(self, folder, **settings):
        self.folder, self.port, self.processes = folder, free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"SECONDKEY_DATA": str(folder / "data"), "SECONDKEY_URL": self.url, **settings}
        if "SECONDKEY_DATABASE_URL" not in settings:
            self.settings |= database_settings()
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.stop()

    def run(self, *arguments, stdin=None, check=True):
        env = os.environ | self.settings
        done = subprocess.run(
            [*self.command, *arguments],
            input=stdin,
            env=env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def start(self, *arguments, **options):
        process = Process(
            [*self.command, *arguments], env=os.environ | self.settings, cwd=self.folder, **options
        )
        self.processes.append(process)
        return process

    def serve(self, *arguments, port=None, **options):
        process = self.start("serve", "--port", str(port or self.port), *arguments, **options)
        process.says("is ready")
        return process

    def guard(self, shop, **changes):
        """Put the shop behind it, and make an agent and a reviewer. One process does it all, to save time."""
        (self.folder / "secondkey.yaml").write_text(json.dumps(shop.config(**changes)))
        command = [sys.executable, "-m", "tests.support.furnish", self.folder / "secondkey.yaml", shop.token]

        key, token = subprocess.check_output(
            command, env=os.environ | self.settings, cwd=ROOT, text=True
        ).split()
        self.agent, self.reviewer = AgentClient(self.url, key), PersonClient(self.url, token)
