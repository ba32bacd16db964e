"""Confining tools: the isolation ladder, the pool, the guest runner and the egress door. No Django here.

ladder.py picks a rung, whose module (local.py or containers.py) starts a Box. fleet.py lends boxes from
the pool, and conversation.py talks to the runner (guest/) inside one.
"""
