"""The one process dies by SIGKILL at each step of a held write's path, and the next one carries on."""

import signal
from concurrent.futures import ThreadPoolExecutor

from benchmarks._chaos_bank import Bank
from benchmarks._chaos_checks import gather, violations
from benchmarks._chaos_clients import Clients, Intent
from tests.support.deployment import Deployment
from tests.support.postgres import database_settings

# When it dies, the tool, and then the call's status and its effects. The gate is met twice: to hold, to run.
STEPS = [
    (("after", "dispatch.calls.intake:accept", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.scheduling.leases:take", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.calls.gate:enter", 1), "held_pay", "succeeded", 1),
    (("after", "dispatch.calls.gate:enter", 1), "held_pay", "succeeded", 1),
    (("after", "approvals.actions:_store", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.scheduling.queue:send", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.calls.gate:enter", 2), "held_pay", "succeeded", 1),
    (("after", "dispatch.calls.gate:_start", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.calls.execution:_attempt", 1), "held_pay", "unknown", 0),
    (("after", "dispatch.calls.execution:_attempt", 1), "held_pay", "unknown", 1),
    (("after", "dispatch.calls.meters:settle", 1), "held_pay", "unknown", 1),
    (("after", "dispatch.calls.finishing:finish", 1), "held_pay", "succeeded", 1),
    (("before", "dispatch.calls.execution:_attempt", 1), "held_pay_once", "succeeded", 1),
    (("after", "dispatch.calls.execution:_attempt", 1), "held_pay_once", "succeeded", 1),
    (("after", "audit.proof.sealing:store_tree", 1), "look", "succeeded", 0),
]


def test_a_kill_at_each_step_loses_nothing_and_repeats_nothing(tmp_path):
    trigger, intents = tmp_path / "trigger", []
    traps = [["tests.faults.hooks:set_trap", *step[0], str(trigger)] for step in STEPS]
    deployment = Deployment(tmp_path, **database_settings())
    with Bank() as bank, deployment, ThreadPoolExecutor(1) as pool:
        deployment.guard(bank.catalog(tmp_path, sandboxed=False), bank.token)
        (web,), clients = deployment.webs, Clients(deployment.webs)
        web.start(first=traps[0])
        for number, next_life in enumerate([*traps[1:], ["tests.faults.hooks:start_later"]]):
            intent = Intent(STEPS[number][1], {"account": f"a{number}", "mark": f"m{number}", "cents": 5})
            intents.append(intent)
            trigger.touch()
            client = pool.submit(clients.see_through, [intent])
            assert web.process.wait(60) == -signal.SIGKILL
            trigger.unlink()
            web.start(first=next_life)
            client.result()
        evidence = gather(deployment, intents, bank.ledger, clients.surprises)

    effects = evidence.effects_by_mark()
    ends = [(evidence.statuses[intent.call], len(effects[intent.mark])) for intent in intents]
    assert ends == [step[2:] for step in STEPS]
    assert not any(violations(evidence).values()), violations(evidence)


def test_a_server_whose_worker_has_died_stops_and_says_so(tmp_path):
    with Deployment(tmp_path, **database_settings()) as deployment:
        (web,) = deployment.webs
        web.start(first=["tests.faults.hooks:break_the_worker"])

        assert web.process.wait(30) == 1
    assert "The worker stopped by itself" in web.process.output
    assert "imported ahead: True" in web.process.output
