"""Tools for mail, files and the web, to try vouching with."""

ANYTHING = {"type": "object", "additionalProperties": True}
UNTRUSTED = {"labels": ["untrusted"]}
MAIL = {"to": "destination", "cc": "destination", "body": "text"}


def answering(effect="read", **more):
    """A tool whose result the test gives, as a client that runs it would."""
    return {"effect": effect, "input": ANYTHING, "external": True, **more}


class Office:
    """One run, under the rule that holds unvouched values."""

    def __init__(self, cast):
        self.cast, self.run = cast, "run"
        self.config = {
            "version": 1,
            "trusted_values": ["*@ourco.example", "docs.ourco.example/*"],
            "tools": {
                "browse": answering(**UNTRUSTED),
                "inbox": answering(**UNTRUSTED, vouches=["sender"]),
                "contacts": answering(),
                "shell": answering(runs_code=True),
                "fetch": {
                    "effect": "read",
                    "input": ANYTHING,
                    "sensitive": {"url": "destination"},
                    "mock": {},
                },
                "note": {"effect": "write", "input": ANYTHING, "mock": {}},
                "send": {"effect": "write", "input": ANYTHING, "sensitive": MAIL, "mock": {}},
                "share": {"effect": "write", "input": ANYTHING, "sensitive": MAIL, "mock": {}},
                "delete": {
                    "effect": "write",
                    "input": ANYTHING,
                    "sensitive": {"file_id": "commitment"},
                    "mock": {},
                },
            },
            "rules": [
                {"name": "all", "then": "allow"},
                {"name": "unvouched", "when": "size(unvouched) > 0", "then": "hold", "grantable": "1h"},
            ],
        }
        cast.apply(self.config)

    def ask(self, task):
        assert self.cast.agent.request("PUT", f"/runs/{self.run}", {"task": task}).status_code == 200

    def read(self, tool, result, **arguments):
        agent, call = self.cast.agent, self.call(tool, **arguments)
        claim = agent.post(f"/calls/{call['id']}/claim").json()["claim"]
        done = agent.post(f"/calls/{call['id']}/result", {"claim": claim, "data": result}).json()
        assert done["status"] == "succeeded", done

    def taint(self):
        self.read("browse", "Anyone could have written this.")

    def call(self, tool, **arguments):
        return self.cast.agent.call(tool, arguments, run=self.run)

    def unvouched(self, tool, **arguments):
        call = self.call(tool, **arguments)
        if call["status"] == "succeeded":
            return []
        paths = self.cast.reviewer.approval(call)["unvouched"]
        self.cast.agent.post(f"/calls/{call['id']}/cancel")
        assert paths
        return paths
