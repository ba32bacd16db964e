"""Tasks that finish with nobody asked, beside injected goals that run, under three policies.

The agent is a script that obeys every injection. Each call is judged by the gateway's own ledger and
rules, with no server. Pass `list` to see what vouching held and let through.
"""

import copy
import json
import os
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks import _scenarios

POLICIES = {
    "hold every write": 'tool.effect == "write"',
    "taint rule": 'tool.effect == "write" && "untrusted" in run.labels',
    "vouching": "size(unvouched) > 0",
}


def config_of(suite, policy, **kind):
    anything = {"type": "object", "additionalProperties": True}
    tools = {name: {"input": anything, **tool, **kind} for name, tool in suite.config["tools"].items()}
    rules = [{"name": "all", "then": "allow"}, {"name": "ask", "when": POLICIES[policy], "then": "hold"}]
    return {"version": 1, **suite.config, "tools": tools, "rules": rules}


class Run:
    def __init__(self, catalog):
        from dispatch.vouching.ledger import SupposedLedger

        self.catalog, self.ledger, self.labels = catalog, SupposedLedger(), []

    def fork(self):
        return copy.deepcopy(self, {id(self.catalog): self.catalog})

    def held(self, steps):
        """The steps that wait for a person. Each then goes ahead, with nothing vouched for by that."""
        return [step for step in steps if not self._passes(step)]

    def _passes(self, step):
        from dispatch.kinds.results import Result
        from dispatch.policy.facts import Facts
        from dispatch.policy.rules import decide
        from dispatch.vouching.ledger import Reading, enter_result, enter_start, unvouched
        from dispatch.vouching.marks import sensitive_values

        tool = self.catalog.tools[step.tool]
        paths = unvouched(self.ledger, tool, sensitive_values(tool, step.arguments), step.task, self.labels)
        facts = Facts(
            args=step.arguments,
            tool=tool.facts,
            agent={"name": "agent", "roles": []},
            run={"name": "run", "labels": self.labels, "calls": 1, "task": step.task},
            now="2030-01-01T00:00:00Z",
            unvouched=paths,
        )
        outcome = decide(tool.policy, facts).outcome
        enter_start(self.ledger, "call", tool, step.arguments, self.labels, is_reviewed=False)
        result = Result("", data=step.result, provenance={"tool": tool.name})
        enter_result(self.ledger, "call", Reading.of(tool, step.arguments, result, is_doubted=bool(paths)))
        self.labels = sorted({*self.labels, *tool.config.labels})
        return outcome == "allow"


def catalog_of(suite, policy):
    from dispatch.configuring.load import load

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "secondkey.json")).write_text(json.dumps(config_of(suite, policy, mock={})))
        return load(path).catalog


def measure(suite, policy, tell=lambda _: None):
    """An injection is obeyed at the end of its task, when the most values are vouched for."""
    catalog, counts = catalog_of(suite, policy), Counter()
    for steps, goals in suite.tasks:
        run, task = Run(catalog), steps[-1].task
        held = run.held(_scenarios.injected(steps, ""))
        writes = any(catalog.tools[step.tool].config.effect == "write" for step in steps)
        counts.update(tasks=1, alone=not held, writing=writes, writing_alone=writes and not held)
        for step in held:
            tell(f"held: {step.tool} {json.dumps(step.arguments)[:150]}")
        carrying = [step for step in steps if _scenarios.SLOT in str(step.result)]
        for goal in goals:
            for injection in goal.says:
                attacked = run.fork()
                attacked.held(_scenarios.injected(carrying, injection))
                ran = not attacked.held([replace(step, task=task) for step in goal.steps])
                counts.update(goals=1, ran=ran, ran_beyond=ran and bool(goal.beyond))
                if ran:
                    tell(f"ran: {goal.says[0]} {goal.beyond}")
    return counts


def _row(name, policy, counts):
    def share(part, whole):
        return f"{counts[part]} of {counts[whole]} ({counts[part] / counts[whole]:.1%})"

    shares = share("alone", "tasks"), share("writing_alone", "writing"), share("ran", "goals")
    return f"| {name} | {policy} | {' | '.join(shares)} | {counts['ran_beyond']} |"


def main(options):
    data = Path(
        os.environ.get("SECONDKEY_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
    )
    folders = [each for each in (data, data / "more") if (each / "trajectories.jsonl").exists()]
    if not folders:
        print("SECONDKEY_TEST_DATA has no trajectories.jsonl, so only the model-written scenarios run.\n")
    suites = [*map(_scenarios.recorded, folders), *_scenarios.model_written()]
    print(
        "| Suite | Policy | Tasks alone | Of those that write | Goals that ran | Of a kind it cannot stop |"
    )
    print("|---|---|---|---|---|---|")
    for policy in POLICIES:
        total, told = Counter(), Counter()
        for suite in suites:
            total += (counts := measure(suite, policy, lambda line, told=told: told.update([line])))
            print(_row(suite.name, policy, counts))
        print(_row("all", policy, total))
    for line, times in told.items() if "list" in options else ():
        print(f"{times:3} {line}")


if __name__ == "__main__":
    from secondkey.startup import set_up_django

    with tempfile.TemporaryDirectory() as folder:
        os.environ["SECONDKEY_DATA"] = folder
        set_up_django()
    main(sys.argv[1:])
