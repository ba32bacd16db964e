"""A real Kubernetes API server on loopback, with no nodes or controllers. As a module, it installs one."""

import secrets
import shutil
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx2
import platformdirs
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.waiting import eventually

HOME = platformdirs.user_cache_path("secondkey-tests") / "kubernetes"
PACKAGES = ("kubernetes-server=1.34", "etcd")


def has_kubernetes():
    return (HOME / "bin/kube-apiserver").exists()


class Kubernetes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.token, self.url = folder, secrets.token_hex(16), f"https://127.0.0.1:{free_port()}"
        self.ca = folder / "apiserver.crt"

    def __enter__(self):
        with ExitStack() as stack:
            store = f"http://127.0.0.1:{free_port()}"
            self._start(
                stack,
                "etcd",
                data_dir="etcd",
                listen_client_urls=store,
                advertise_client_urls=store,
                listen_peer_urls=f"http://127.0.0.1:{free_port()}",
                unsafe_no_fsync="true",
            )
            (self.folder / "tokens.csv").write_text(f"{self.token},tester,1,system:masters\n")
            pem = (
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
            (self.folder / "accounts.key").write_bytes(
                ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem)
            )
            server = self._start(
                stack,
                "kube-apiserver",
                etcd_servers=store,
                cert_dir=".",
                bind_address="127.0.0.1",
                advertise_address="127.0.0.1",
                secure_port=self.url.rpartition(":")[2],
                endpoint_reconciler_type="none",
                token_auth_file="tokens.csv",
                service_account_issuer="tests",
                service_account_key_file="accounts.key",
                service_account_signing_key_file="accounts.key",
                service_cluster_ip_range="10.0.0.0/24",
            )
            eventually(lambda: self._is_ready(server), 120)
            self.push(stack.pop_all())
        return self

    def request(self, method, path, json=None, media_type="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media_type}
        trusted = ssl.create_default_context(cafile=self.ca)
        return httpx2.request(
            method, self.url + path, json=json, headers=headers, verify=trusted, trust_env=False, timeout=60
        )

    def _start(self, stack, program, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        process = Process([HOME / "bin" / program, *flags], cwd=self.folder)
        stack.callback(process.kill)
        return process

    def _is_ready(self, server):
        assert server.popen.poll() is None, server.output
        with suppress(OSError, httpx2.TransportError):
            return all(
                self.request("GET", path).is_success for path in ("/readyz", "/api/v1/namespaces/default")
            )
        return False


if __name__ == "__main__" and not has_kubernetes():
    if not shutil.which("micromamba"):
        raise SystemExit("The Kubernetes tests need micromamba, to install a server from conda-forge.")
    subprocess.run(["micromamba", "create", "-qy", "-p", HOME, "-c", "conda-forge", *PACKAGES], check=True)
