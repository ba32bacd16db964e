"""Asking a model for a tool's result. Whatever goes wrong, nothing has had an effect."""

import time
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from dispatch.catalog.kind import Failure, Invocation, Session, Success
from dispatch.catalog.listing.export import exported_output
from dispatch.catalog.problems import Problem, suggestion
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.mock import EmulateConfig
from dispatch.catalog.schema.sandbox import host_of
from dispatch.kinds.egress import credentials_for
from dispatch.kinds.emulation import prompt
from dispatch.kinds.http import answers
from dispatch.policy.facts import Json
from dispatch.values.schemas import Schema
from dispatch.values.slips import mended_value
from dispatch.values.strict import compact, parse_output
from sandbox.egress import Door, EgressError, HostPattern, Request, Response
from secondkey_common.caching import cached_property
from secondkey_common.threads import release_connection

ROUTE = "/chat/completions"
MOST_ANSWER_BYTES = 1024**2
# A model that is told its mistake usually mends it at once, or not at all.
MOST_ANSWERS = 2


class Emulator:
    """One tool's. It is shared between threads."""

    def __init__(self, name: str, bundle: Bundle, config: EmulateConfig) -> None:
        self.name, self.bundle, self.config = name, bundle, config
        self.tool = bundle.config.tools[name]

    @cached_property
    def url(self) -> str:
        parts = urlsplit(self.config.url)
        return parts._replace(path=parts.path.rstrip("/").removesuffix(ROUTE) + ROUTE).geturl()

    @cached_property
    def output(self) -> Schema | None:
        return None if self.tool.output is None else Schema(self.tool.output)

    @cached_property
    def shown_output(self) -> Json | None:
        return exported_output(self.output, self.tool.max_schema) if self.output else None

    def problems(self) -> Iterator[Problem]:
        place, credentials = ("mock", "emulate"), self.bundle.config.credentials
        try:
            host = HostPattern.parse(host_of(self.config.url))
        except ValueError as error:
            yield Problem((*place, "url"), str(error))
            return
        if (name := self.config.credential) is None:
            return
        if name not in credentials:
            hint = suggestion(name, credentials)
            yield Problem((*place, "credential"), f"there is no credential named {name}{hint}")
        elif (oauth := credentials[name].oauth2) and oauth.needs_consent:
            yield Problem((*place, "credential"), "a model cannot be asked with a connected account")
        elif not any(HostPattern.parse(each).overlaps(host) for each in credentials[name].hosts):
            message = f"it is not for {host_of(self.config.url)}; add that to its hosts"
            yield Problem((*place, "credential"), message)

    def door(self, invocation: Invocation) -> Door | Failure:
        credentials = credentials_for(filter(None, [self.config.credential]), self.bundle, invocation)
        if isinstance(credentials, Failure):
            return credentials
        return Door([host_of(self.url)], credentials, max_bytes=MOST_ANSWER_BYTES)

    def invent(self, invocation: Invocation, door: Door, session: Session) -> Success | Failure:
        deadline = time.monotonic() + self.tool.timeout
        messages = prompt.messages(self.name, self.tool, self.shown_output, invocation)
        release_connection()
        for _ in range(MOST_ANSWERS):
            try:
                response = door.send(self._request(messages), timeout=deadline - time.monotonic())
            except EgressError as error:
                return _of_the_model(answers.unanswered(error, is_write=False, sent=False))
            if response.status != 200 or (text := _text_in(response)) is None:
                session.diagnostics += (
                    f"HTTP {response.status}\n{(answers.text_of(response) or '')[:16_000]}\n"
                )
                is_refusal = response.status != 200
                return _of_the_model(answers.failure(response, is_write=False) if is_refusal else _NO_MESSAGE)
            if isinstance(fault := self._result_in(text), Success):
                return fault
            session.diagnostics += f"{text[:16_000]}\n{fault}\n"
            messages += [
                {"role": "assistant", "content": text},
                {"role": "user", "content": f"That cannot be used: {fault}. Answer again."},
            ]
        return _of_the_model(Failure("tool", "invalid_result", f"Its answer cannot be used: {fault}.", True))

    def _request(self, messages: list[Json]) -> Request:
        answer = {
            "type": "object",
            "properties": {"result": self.shown_output or {}},
            "required": ["result"],
            "additionalProperties": False,
        }
        form = {"type": "json_schema", "json_schema": {"name": "tool_result", "schema": answer}}
        body = compact({"model": self.config.model, "messages": messages, "response_format": form})
        return Request("POST", self.url, {"Content-Type": "application/json"}, body.encode(), repeatable=True)

    def _result_in(self, text: str) -> Success | str:
        """The result, or why there is none."""
        try:
            answer, _ = mended_value(text)
        except ValueError as error:
            return str(error)
        if not isinstance(answer, dict) or "result" not in answer:
            return 'it must be an object with the key "result"'
        if self.output and (errors := self.output.errors(answer["result"])):
            return f"the result does not fit the output schema ({'; '.join(errors[:3])})"
        return Success(answer["result"])


_NO_MESSAGE = Failure("tool", "invalid_result", "Its answer is not a chat completion.", no_effect=True)


def _text_in(response: Response) -> str | None:
    try:
        text = parse_output(response.body)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        return None
    return text if isinstance(text, str) else None


def _of_the_model(failure: Failure) -> Failure:
    return replace(failure, message=f"The model that emulates this tool gave no result. {failure.message}")
