"""What a Kubernetes description leaves unsaid: how to try a write, and how to hold it to a version."""

from dispatch.configuring.importers.openapi.description import Operation
from dispatch.configuring.importers.openapi.headlines import headline
from dispatch.configuring.importers.openapi.previews import Pairing, address_of
from dispatch.configuring.importers.openapi.references import Json
from dispatch.configuring.importers.openapi.requests import RequestBuilder

# Controllers move resourceVersion all the time. The preview binds the rest of the object.
VERSION = 'resource.metadata.uid + "/" + string(resource.metadata.?generation.orValue(0))'
CURRENT = '"uid": resource.metadata.uid, "resourceVersion": resource.metadata.resourceVersion'
# Beyond its uid and time, what the server makes up afresh for each new object of a kind.
GENERATED = {
    "Job": ["metadata.labels", "spec.selector", "spec.template.metadata.labels"],
    "Pod": [
        "spec.volumes.*.name",
        *(f"spec.{each}.*.volumeMounts.*.name" for each in ("containers", "initContainers")),
    ],
    "Service": ["spec.clusterIP", "spec.clusterIPs", "spec.ports.*.nodePort", "spec.healthCheckNodePort"],
}


def is_kubernetes(write: Operation, pairing: Pairing) -> bool:
    is_known = write.written.get("x-kubernetes-action") in (
        "post",
        "put",
        "patch",
        "delete",
        "deletecollection",
    )
    return is_known and bool(write.parameter("query", "dryRun") and (pairing.own or pairing.made))


def secret_fields(operation: Operation) -> list[str]:
    """A Secret's values are in base64, under any name, so nothing would detect them."""
    return ["data", "stringData"] if _kind(operation) == "Secret" else []


def _kind(operation: Operation) -> str:
    return str(operation.written.get("x-kubernetes-group-version-kind", {}).get("kind"))


def complete(tool: Json, request: RequestBuilder, pairing: Pairing, base_url: str) -> None:
    """Give the tool its inspection, and the condition on its request."""
    write, http = request.operation, tool["http"]
    status = [] if write.path.endswith("/status") else ["before.status", "after.status"]
    trial = {"omit": ["metadata.managedFields"], "dry_run": {"query": {"dryRun": "All"}}}
    if pairing.made:
        made = [
            "metadata.uid",
            "metadata.creationTimestamp",
            "metadata.resourceVersion",
            *GENERATED.get(_kind(write), ()),
        ]
        # The name is what makes a second creation fail, and what the look after the trial needs.
        schema, metadata = tool["input"], tool["input"]["properties"]["metadata"]
        schema["properties"]["metadata"] = {"allOf": [metadata], "required": ["name"]}
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), "metadata"]))
        inspect = {
            "url": base_url + address_of(pairing.made, request, last="metadata.name"),
            "missing": "allow",
            "summary": headline(request, "create", name="string(args.metadata.name)"),
            "refuse": [
                {"when": "resource != null", "code": "already_exists", "message": "It exists already."}
            ],
            "volatile": [*(f"after.{path}" for path in made), "after.status"],
            **trial,
        }
    else:
        assert pairing.own
        is_many = write.written["x-kubernetes-action"] == "deletecollection"
        inspect = {
            "url": base_url + address_of(pairing.own, request, with_filters=is_many),
            "summary": headline(request, pairing.change),
        }
        if is_many:
            omitted = ["metadata.resourceVersion", "items.*.metadata.managedFields"]
            volatile = ["before.items.*.metadata.resourceVersion", "before.items.*.status"]
            http["inspect"] = inspect | {
                "version": '"list"',
                "before": "resource",
                "omit": omitted,
                "volatile": volatile,
            }
            return
        inspect |= {"version": VERSION, "volatile": ["metadata.resourceVersion", *status]}
        if pairing.change == "delete":
            http["body"] = f'{{"preconditions": {{{CURRENT}}}}}'
            inspect["volatile"] = [
                "before.metadata.resourceVersion",
                "body.preconditions.resourceVersion",
                "before.status",
            ]
            inspect |= {"omit": trial["omit"], "before": "resource"}
        else:
            http["body"] = f'merge({http["body"]}, {{"metadata": {{{CURRENT}}}}})'
            inspect |= trial
    tool["conditional"], http["conflict"], http["inspect"] = True, [409], inspect
