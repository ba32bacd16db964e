"""LangChain and LangGraph, pausing for an approval. See docs/guides/frameworks.md."""

import uuid

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from secondkey_client import Secondkey
from secondkey_client.adapters.langchain import load_tools, resume


class Scripted(FakeMessagesListChatModel):
    """A script, so that this runs with no provider's key. Put your own model in its place."""

    def bind_tools(self, tools, **options):
        return self


refund = {"id": "call_1", "name": "refund_order", "args": {"order": "ORDER-1", "cents": 4200}}
model = Scripted(responses=[AIMessage("", tool_calls=[refund]), AIMessage("That is dealt with.")])

with Secondkey() as client:
    ticket = f"ticket-{uuid.uuid4().hex[:8]}"
    gateway, config = client.for_run(ticket), {"configurable": {"thread_id": ticket}}
    # With a checkpointer that keeps its state, the process could exit while a call is held.
    agent = create_agent(model, load_tools(gateway, holds="pause"), checkpointer=InMemorySaver())
    result = agent.invoke({"messages": [("user", "Please refund ORDER-1.")]}, config)
    while interrupts := result.get("__interrupt__"):
        for each in interrupts:
            print("Waiting for approval:", each.value["approval"]["url"])
        result = agent.invoke(resume(gateway, interrupts), config)
    print(result["messages"][-1].content)
