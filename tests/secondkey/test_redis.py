"""Sharing a Redis with other applications, and reaching it over TLS."""

import subprocess
import sys

import pytest
import redis
from django.core.exceptions import ImproperlyConfigured

from secondkey import environment
from tests.support.certificates import Authority
from tests.support.needs import ROOT, lacking
from tests.support.ports import free_port
from tests.support.processes import Instance
from tests.support.redis import Redis, has_redis
from tests.support.waiting import eventually

# Every way in which the gateway connects. It prints what came of each.
CONNECT = """
from secondkey.startup import set_up_django
set_up_django()
from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from dispatch.api import callers
from secondkey import celery
from secondkey.runtime import health
from limits import parse

for way in (
    lambda: celery.app.connection_for_write().connect(),
    lambda: async_to_sync(get_channel_layer().group_send)("changes", {"type": "none"}),
    lambda: callers._limiter().hit(parse("1/second")),
    lambda: health._redis().ping(),
):
    try:
        way()
        print("connected")
    except Exception as error:
        print("untrusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else error)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """On its TLS port, the user `gateway` may touch only names that begin with `secondkey:`."""
    if not has_redis():
        lacking("redis-server")
    folder, authority, port = tmp_path_factory.mktemp("redis"), Authority(), free_port()
    (folder / "ca.pem").write_text(authority.pem)
    (folder / "server.pem").write_text(authority.issue("localhost"))
    tls = f"--tls-port {port} --tls-cert-file server.pem --tls-key-file server.pem --tls-auth-clients no"
    user = "--user gateway on >word ~secondkey:* &secondkey:* +@all"
    with Redis(folder, *tls.split(), *user.split()) as running:
        running.secure = f"rediss://gateway:word@localhost:{port}/0"
        running.trusting = f"?ssl_ca_certs={folder}/ca.pem"
        yield running


@pytest.mark.no_database
def test_over_tls_it_keeps_to_its_own_names_whatever_celerys_variables_say(broker, shop, tmp_path):
    theirs = {
        **dict.fromkeys(
            ("CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"), broker.url
        ),
        **dict.fromkeys(("CELERY_CONFIG_MODULE", "CELERY_LOADER"), "their.module"),
    }
    ours = broker.secure + broker.trusting
    with (
        redis.Redis.from_url(broker.url) as other,
        Instance(tmp_path, SECONDKEY_REDIS_URL=ours, **theirs) as made,
    ):
        other.lpush("celery", "another application's task")
        made.guard(shop, rate_limits=[{"requests": 1000, "window": "1h"}])
        worker = made.start("worker")
        made.serve()
        call = made.agent.refund()
        made.reviewer.approve(call)

        assert made.agent.outcome(call)["status"] == "succeeded", worker.output
        eventually(lambda: other.pubsub_channels("secondkey:*changes"))
        assert other.keys("secondkey:*:limits:*")
        assert other.keys("secondkey:*:_kombu.binding.secondkey")
        assert [key for key in other.scan_iter() if not key.startswith(b"secondkey:")] == [b"celery"]
        assert (other.llen("celery"), other.acl_log()) == (1, [])
        assert {each["user"] for each in other.client_list() if each["cmd"] == "brpop"} <= {"gateway"}


@pytest.mark.no_database
@pytest.mark.parametrize("fault", ["authority", "name"])
def test_no_connection_takes_a_certificate_that_is_not_trusted(broker, tmp_path, fault):
    wrong_name = broker.secure.replace("localhost", "127.0.0.1") + broker.trusting
    url = broker.secure if fault == "authority" else wrong_name
    settings = {"SECONDKEY_DATA": str(tmp_path), "SECONDKEY_REDIS_URL": url}
    said = subprocess.check_output([sys.executable, "-c", CONNECT], env=settings, cwd=ROOT, text=True)
    assert said.splitlines() == ["untrusted"] * 4


@pytest.mark.no_database
@pytest.mark.parametrize(
    "url", ["rediss://h?ssl_cert_reqs=none", "rediss://h?ssl_check_hostname=no", "h:6379"]
)
def test_the_checks_cannot_be_turned_off(monkeypatch, url):
    monkeypatch.setenv("SECONDKEY_REDIS_URL", url)
    with pytest.raises(ImproperlyConfigured, match="SECONDKEY_REDIS_URL"):
        environment.Environment.read()
