import re
import shutil
import socket
import ssl
import subprocess
import sys

import httpx2
import pytest
from click.testing import CliRunner
from django.test import override_settings
from websockets.sync.client import connect

from accounts.checks import unsafe_for_public
from secondkey.cli import main
from tests.support.accounts import PASSWORD
from tests.support.needs import ROOT, lacking
from tests.support.ports import free_port
from tests.support.processes import Instance, Process
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

SECURE = "https://secondkey.example"


@pytest.mark.parametrize(
    ("url", "proxies", "mode", "causes"),
    [
        (SECURE, "10.0.0.0/8, ::1", 0o600, []),
        ("http://secondkey.example", "::1", 0o600, ["SECONDKEY_URL"]),
        (SECURE, "*", 0o640, ["SECONDKEY_TRUSTED_PROXIES"]),
        (SECURE, "::1, 0.0.0.0/0", 0o644, ["SECONDKEY_TRUSTED_PROXIES", "chmod 600"]),
    ],
)
def test_each_unsafe_setting_is_named(tmp_path, url, proxies, mode, causes):
    (tmp_path / "keys.json").touch()
    (tmp_path / "keys.json").chmod(mode)
    with override_settings(PUBLIC_URL=url, TRUSTED_PROXIES=proxies, DATA_FOLDER=tmp_path):
        assert all(cause in problem for cause, problem in zip(causes, unsafe_for_public(), strict=True))


def test_serve_refuses_a_public_address_without_https(tenant, monkeypatch):
    monkeypatch.setattr("secondkey.cli.serve.listen", lambda *_: pytest.fail("it bound the port first"))
    refused = CliRunner().invoke(main, ["serve", "--host", "192.0.2.1"], catch_exceptions=False)
    assert (refused.exit_code, "not safe to listen on 192.0.2.1" in refused.stderr) == (1, True)


def test_djangos_deployment_checks_pass_with_an_https_address(tmp_path):
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    settings = {"SECONDKEY_URL": SECURE, "SECONDKEY_DATA": str(tmp_path)}
    assert "no issues (0 silenced)" in subprocess.check_output(command, env=settings, text=True)


def documented_proxy(folder, port, upstream):
    """nginx, with the configuration that the manual gives."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        lacking("nginx")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(["openssl", *request.split(), *subject], cwd=folder, check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/guides/identity.md").read_text(), re.DOTALL)[1]
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{upstream}")
    site = site.replace("/etc/ssl/secondkey", str(folder))
    scratch = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    frame = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{frame} http {{ access_log off; {scratch}\n{site}}}")
    return Process([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_documented_proxy_carries_sign_in_and_the_live_socket(tmp_path):
    port = free_port()
    public = f"https://localhost:{port}"
    with (
        Instance(tmp_path, SECONDKEY_URL=public) as instance,
        documented_proxy(tmp_path, port, instance.port),
    ):
        link = instance.serve().says(r"https://\S+/link/\S+")[0]
        eventually(lambda: is_listening(port))
        tls = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        forging = {"Origin": public, "X-Forwarded-For": "203.0.113.9"}
        with httpx2.Client(verify=tls, timeout=60, trust_env=False, headers=forging) as browser:
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(link).text)[1]
            form = {"csrfmiddlewaretoken": token, "name": "ada", "password": PASSWORD, "again": PASSWORD}
            assert browser.post(link, data=form).status_code == 302
            page = browser.get(f"{public}/settings/users/")
            assert (page.status_code, "strict-transport-security" in page.headers) == (200, True)
            log = instance.run("audit", "search", "--events", "--json", "kind:user.signed_in").stdout
            assert ("127.0.0.1" in log, "203.0.113.9" in log) == (True, False)
            assert all(cookie.secure for cookie in browser.cookies.jar)
            assert browser.get(f"{instance.url}/settings/").headers["location"] == f"{public}/settings/"
            assert browser.get(f"{instance.url}/healthz").status_code == 200
            cookie = {"Cookie": f"__Host-sessionid={browser.cookies['__Host-sessionid']}"}
        address = f"wss://localhost:{port}/ws/live"
        with connect(
            address, ssl=tls, origin=public, additional_headers=cookie, proxy=None, open_timeout=60
        ) as live:
            assert live.recv(60)
