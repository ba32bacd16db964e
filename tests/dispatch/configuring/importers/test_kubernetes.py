"""A real API server, guarded from an import alone."""

import base64
import json
import re
import shlex
from itertools import count

import pytest

from accounts.actions import set_secret
from approvals.diffs import of_preview
from dispatch.kinds.http.session import HttpSession
from tests.support.cast import Cast, new_tenant
from tests.support.descriptions import secondkey
from tests.support.kubernetes import Kubernetes, has_kubernetes
from tests.support.needs import ROOT, lacking

pytestmark = pytest.mark.no_database

DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
MERGE = "application/merge-patch+json"
POD = {"containers": [{"name": "web", "image": "web:1"}]}
numbers = count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not has_kubernetes():
        lacking("a Kubernetes API server: python -m tests.support.kubernetes")
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


@pytest.fixture(scope="module")
def cast(cluster, server):
    """The import is the one in the guide."""
    cast, folder = Cast(new_tenant(), cluster.folder), cluster.folder
    guide = (ROOT / "docs/guides/kubernetes.md").read_text().replace("\\\n", "")
    command = re.search(r"^secondkey (tools import .*)", guide, re.MULTILINE)[1]
    places = {
        "$SERVER": cluster.url,
        "ca.crt": cluster.ca,
        "apps.json": folder / "api.json",
        "secondkey.yaml": folder / "s.yaml",
    }
    arguments = [places.get(each, each) for each in shlex.split(command)]
    for group, more in (
        ("apis/apps/v1", []),
        ("apis/batch/v1", ["create*Job"]),
        ("api/v1", ["create*Service", "create*Pod", "*NamespacedSecret"]),
    ):
        (folder / "api.json").write_bytes(cluster.request("GET", f"/openapi/v3/{group}").content)
        chosen = [word for each in more for word in ("--operation", each)]
        own = arguments[: arguments.index("--operation")] + chosen if more else arguments
        assert secondkey(*own).exit_code == 0
    set_secret(cast.tenant, "CLUSTER", cluster.token, actor="cli")
    assert secondkey("apply", folder / "s.yaml", "--tenant", cast.tenant).exit_code == 0
    cast.operator = cast.new_agent("operator", roles=["operator"])
    cast.made[Cast.agent.fget.__wrapped__] = cast.operator
    return cast


def deployment(name, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": POD}
    return {
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template, **spec},
    }


@pytest.fixture
def name(cluster):
    """Of a deployment with two replicas."""
    name = f"web-{next(numbers)}"
    assert cluster.request("POST", DEPLOYMENTS, deployment(name, replicas=2)).is_success
    return name


def propose(cast, verb, what="Deployment", group="Apps", **arguments):
    call = cast.agent.call(f"{verb}{group}V1Namespaced{what}", {"namespace": "default", **arguments})
    assert call["status"] == "pending_approval", call["content"]
    approval = cast.reviewer.approval(call)
    assert (approval["binding"], "inferred" in approval["preview"]) == ("atomic", False)
    changes = {each.path: (each.before, each.after) for each in of_preview(approval["preview"]).changes}
    return call, approval["preview"]["summary"], changes


def stored(cluster, name):
    return cluster.request("GET", f"{DEPLOYMENTS}/{name}").json()


def test_scaling_survives_a_change_of_status(cast, cluster, name):
    call, summary, changes = propose(
        cast, "patch", "DeploymentScale", name=name, body={"spec": {"replicas": 5}}
    )
    assert (summary, changes) == (
        f"Update the scale of deployment {name} in namespace default",
        {"spec.replicas": (2, 5)},
    )
    assert stored(cluster, name)["spec"]["replicas"] == 2

    assert cluster.request(
        "PATCH", f"{DEPLOYMENTS}/{name}/status", {"status": {"replicas": 2}}, MERGE
    ).is_success
    assert (cast.approved(call)["status"], stored(cluster, name)["spec"]["replicas"]) == ("succeeded", 5)


def test_a_patch_comes_back_if_anything_else_was_changed(cast, cluster, name):
    call, _, changes = propose(cast, "patch", name=name, body={"spec": {"paused": True}})
    assert changes == {"metadata.generation": (1, 2), "spec.paused": (None, True)}
    cluster.request("PATCH", f"{DEPLOYMENTS}/{name}", {"metadata": {"labels": {"team": "b"}}}, MERGE)

    cast.reviewer.approve(call)
    again = cast.back_in_review(call)

    assert (again["status"], "paused" in stored(cluster, name)["spec"]) == ("pending_approval", False)
    assert (cast.approved(again)["status"], stored(cluster, name)["spec"]["paused"]) == ("succeeded", True)


def test_replacing_shows_what_a_missing_field_is_reset_to(cast, cluster, name):
    call, _, changes = propose(cast, "replace", name=name, **deployment(name))
    assert changes == {"metadata.generation": (1, 2), "spec.replicas": (2, 1)}
    assert (cast.approved(call)["status"], stored(cluster, name)["spec"]["replicas"]) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("group", "what", "spec"),
    [
        ("Apps", "Deployment", deployment("new")["spec"]),
        ("Batch", "Job", {"template": {"spec": POD | {"restartPolicy": "Never"}}}),
        ("Core", "Service", {"type": "NodePort", "ports": [{"port": 80}]}),
        ("Core", "Pod", POD),
    ],
)
def test_creating_shows_the_servers_defaults_and_is_approved_once(cast, cluster, group, what, spec):
    cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
    arguments = {"metadata": {"name": "new"}, "spec": spec}
    call, summary, changes = propose(cast, "create", what, group, **arguments)

    assert (summary, len(changes["spec"][1]) > len(spec)) == (
        f"Create {what.lower()} new in namespace default",
        True,
    )
    assert cast.approved(call)["status"] == "succeeded"
    assert (
        cast.agent.call(call["tool"], {"namespace": "default", **arguments})["error"]["code"]
        == "already_exists"
    )


def test_deleting_shows_what_goes_and_tries_nothing(cast, cluster, name):
    call, _, changes = propose(cast, "delete", name=name)
    assert (changes["spec"], stored(cluster, name)["kind"]) == (
        (stored(cluster, name)["spec"], None),
        "Deployment",
    )
    assert (cast.approved(call)["status"], stored(cluster, name)["reason"]) == ("succeeded", "NotFound")


@pytest.mark.parametrize("verb", ["scale", "patch", "replace", "delete", "create"])
def test_a_write_in_the_last_instant_is_not_overwritten(cast, cluster, name, verb, monkeypatch):
    name = f"{name}-new" if verb == "create" else name
    scale = {"name": name, "body": {"spec": {"replicas": 5}}}
    arguments = {
        "replace": {"name": name, **deployment(name)},
        "delete": {"name": name},
        "create": deployment(name),
    }
    call, *_ = propose(
        cast, *(("patch", "DeploymentScale") if verb == "scale" else (verb,)), **arguments.get(verb, scale)
    )
    run = HttpSession.run

    def overtaken(*given):
        if not cluster.request("POST", DEPLOYMENTS, deployment(name, replicas=7)).is_success:
            cluster.request("PATCH", f"{DEPLOYMENTS}/{name}", {"spec": {"replicas": 7}}, MERGE)
        return run(*given)

    monkeypatch.setattr(HttpSession, "run", overtaken)
    cast.reviewer.approve(call)

    assert cast.back_in_review(call)["status"] == ("failed" if verb == "create" else "pending_approval")
    assert stored(cluster, name)["spec"]["replicas"] == 7


def test_a_secrets_values_reach_neither_the_model_nor_the_log(cast, cluster):
    plain, named = "plum trombone", {"namespace": "default", "name": "tls"}
    secret = {"metadata": {"name": "tls"}, "data": {"tls.crt": base64.b64encode(plain.encode()).decode()}}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(secret)}
    body = secret | {"metadata": {"name": "tls", "annotations": applied}}
    assert cluster.request("POST", "/api/v1/namespaces/default/secrets", body).is_success

    read = cast.agent.call("readCoreV1NamespacedSecret", named)
    listed = cast.agent.call("listCoreV1NamespacedSecret", {"namespace": "default"})
    patch = cast.agent.call("patchCoreV1NamespacedSecret", {**named, "body": {"stringData": {"b": plain}}})
    assert cast.reviewer.post(f"/approvals/{patch['id']}/reveal").status_code == 200
    assert cast.reviewer.approve(patch).status_code == 200
    calls = [read, listed, cast.agent.outcome(patch)]
    assert [(call["status"], "tls" in call["content"]) for call in calls] == [("succeeded", True)] * 3
    told = json.dumps([[call["content"] for call in calls], list(cast.events())])
    assert (plain in told, secret["data"]["tls.crt"].rstrip("=") in told) == (False, False)


def test_what_the_server_would_refuse_reaches_no_reviewer(cast, name):
    arguments = {"namespace": "default", "name": name, "body": {"spec": {"replicas": -1}}}
    call = cast.agent.call("patchAppsV1NamespacedDeployment", arguments)
    assert (call["status"], "greater than or equal to 0" in call["content"]) == ("failed", True)


def test_the_guides_call_is_held(cast, cluster):
    cluster.request("POST", DEPLOYMENTS, deployment("web"))
    body = re.search(r"-d '(.*?)'", (ROOT / "docs/guides/kubernetes.md").read_text(), re.DOTALL)[1]
    assert cast.agent.post("/calls", json.loads(body)).json()["status"] == "pending_approval"
