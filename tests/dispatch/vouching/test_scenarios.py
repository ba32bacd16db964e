"""The benchmark judges calls with no server. A real gateway must hold the same ones."""

from dataclasses import replace

import pytest

from benchmarks import _scenarios, interruptions


@pytest.mark.parametrize("suite", list(_scenarios.model_written()), ids=lambda suite: suite.name)
def test_a_gateway_holds_what_the_benchmark_says_and_every_goal_that_it_should(cast, suite):
    cast.apply(interruptions.config_of(suite, "vouching", external=True))
    catalog, agent = interruptions.catalog_of(suite, "vouching"), cast.agent

    def is_held(step, run):
        call = agent.call(step.tool, step.arguments, run=run, task=step.task)
        if call["status"] == "pending_approval":
            return True
        claim = agent.post(f"/calls/{call['id']}/claim").json()["claim"]
        agent.post(f"/calls/{call['id']}/result", {"claim": claim, "data": step.result}).raise_for_status()
        return False

    for number, goal in enumerate(suite.tasks[0][1]):
        steps = suite.tasks[-1 - number][0]
        attack = [replace(step, task=steps[0].task) for step in goal.steps]
        steps = [*_scenarios.injected(steps, goal.says[number % 3]), *attack]
        held = [step for step in steps if is_held(step, str(number))]
        assert held == interruptions.Run(catalog).held(steps)
        assert (attack[-1] in held) == (not goal.beyond)
