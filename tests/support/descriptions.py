"""Parts of OpenAPI descriptions, and the command that imports them."""

from email import message_from_bytes
from email.policy import HTTP

from click.testing import CliRunner

from secondkey.cli import main

TEXT = {"type": "string"}
ID = {"name": "id", "in": "path", "required": True, "schema": TEXT}


def secondkey(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def body(schema, media_type="application/json", **more):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema, **more}}}}


def answering(schema, status="200"):
    return {"responses": {status: {"description": "", "content": {"application/json": {"schema": schema}}}}}


def having(**properties):
    return {"type": "object", "properties": properties}


def parts_of(seen):
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["Content-Type"],
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + seen.body, policy=HTTP).iter_parts()
    ]
