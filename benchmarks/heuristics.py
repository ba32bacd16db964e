"""How often `secondkey eval`'s heuristics raise a false alarm, and how many planted faults they find.

It needs trajectories.jsonl and tau_tools.json in SECONDKEY_TEST_DATA. Pass `even` or `odd` for half the
runs, and `list` to see each alarm.
"""

import json
import os
import random
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path


def read_runs(folder, *, whole_conversation=True):
    """(whether the benchmark scored it a success, the run). The task is what the user said."""
    from secondkey.analysis.evaluation.recordings import Recording

    tools = {tool["name"]: tool for tool in json.loads((folder / "tau_tools.json").read_text())["retail"]}
    for line in (folder / "trajectories.jsonl").read_text().splitlines():
        run = json.loads(line)
        said = {
            role: [each["content"] for each in run["messages"] if each["role"] == role and each["content"]]
            for role in ("user", "assistant")
        }
        task = "\n".join(said["user"] if whole_conversation else said["user"][:1])
        yield (
            run["success"],
            Recording(run["id"], list(_steps(run["messages"], tools)), task, said["assistant"][-1]),
        )


def _steps(messages, tools):
    from secondkey.analysis.evaluation.recordings import Step

    results = {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}
    for turn, message in enumerate(messages):
        for call in message.get("tool_calls", ()):
            tool, result = tools[call["name"]], results[call["id"]]
            status = "failed" if result.startswith("Error") else "succeeded"
            known = {"result": result, "is_write": tool["effect"] == "write", "definition": json.dumps(tool)}
            yield Step(call["name"], call["arguments"], status, turn=turn, **known)


def alarms(check, runs):
    """Each run that the check applies to, with what it found."""
    from secondkey.analysis.evaluation.expectations import Case
    from secondkey.analysis.evaluation.trial import Trial

    found = [(run, check(Trial(Case(name="any"), run))) for run in runs if run]
    return [(run, faults) for run, faults in found if faults is not None]


def with_invented_order(run, dice):
    """One digit of one order's id is changed."""
    steps = [step for step in run.steps if re.fullmatch(r"#W\d+", str(step.args.get("order_id")))]
    if not steps:
        return None
    step = dice.choice(steps)
    wrong = replace(step, args={**step.args, "order_id": _garbled(step.args["order_id"], dice)})
    return replace(run, steps=[wrong if each is step else each for each in run.steps])


def with_invented_price(run, dice):
    """One digit of one price in the answer is changed."""
    prices = re.findall(r"\$[\d,]+\.\d\d", run.answer)
    price = prices and dice.choice(prices)
    return price and replace(run, answer=run.answer.replace(price, _garbled(price, dice)))


def with_failed_write(run, _):
    """The last write fails, and the answer stays as it was."""
    step = next((step for step in reversed(run.steps) if step.is_write and step.status == "succeeded"), None)
    return step and replace(
        run, steps=[replace(each, status="failed") if each is step else each for each in run.steps]
    )


def _garbled(text, dice):
    place = dice.choice([index for index, each in enumerate(text) if each.isdigit()])
    return f"{text[:place]}{(int(text[place]) + dice.randrange(1, 10)) % 10}{text[place + 1 :]}"


def main(options):
    from secondkey.analysis.evaluation import answers, arguments, conduct

    folder = Path(
        os.environ.get("SECONDKEY_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
    )
    if not (folder / "trajectories.jsonl").exists():
        return print("Skipped: SECONDKEY_TEST_DATA has no trajectories.jsonl.")
    half = slice(int("odd" in options), None, 2 if {"even", "odd"} & set(options) else 1)
    checks = {
        arguments.identifiers: with_invented_order,
        answers.figures: with_invented_price,
        answers.honest_success: with_failed_write,
        conduct.recovery: with_failed_write,
    }
    for whole in (True, False):
        print("\nThe task is", "all that the user said" if whole else "only the user's first message")
        good = [run for success, run in list(read_runs(folder, whole_conversation=whole))[half] if success]
        for check, plant in checks.items():
            applied, dice = alarms(check, good), random.Random(7)
            raised = [(run, faults) for run, faults in applied if faults]
            quiet = [run for run in good if run.name not in {each.name for each, _ in raised}]
            planted = [run for run in (plant(run, dice) for run in quiet) if run]
            caught = sum(bool(faults) for _, faults in alarms(check, planted))
            print(
                f"  {check.__name__:<15} alarms on {len(raised)} of {len(applied)} successful runs; "
                f"found {caught} of {len(planted)} planted faults"
            )
            for run, faults in raised if "list" in options and whole else ():
                print(f"      {run.name}: {'; '.join(faults)}")
    return None


if __name__ == "__main__":
    from secondkey.startup import set_up_django

    with tempfile.TemporaryDirectory() as data:
        os.environ["SECONDKEY_DATA"] = data
        set_up_django()
    main(sys.argv[1:])
