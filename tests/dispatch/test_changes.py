import asyncio
import time
from unittest import mock

import pytest
from channels.layers import channel_layers

pytestmark = pytest.mark.no_database


def test_a_process_still_hears_of_changes_after_a_year_and_after_its_machine_slept():
    async def listen():
        layer = channel_layers.make_backend("default")
        channel = await layer.new_channel()
        await layer.group_add("group", channel)
        await layer.group_send("group", {"type": "before"})
        with mock.patch("channels.layers.time", time=lambda: time.time() + 365 * 86400):
            await layer.group_send("group", {"type": "after"})
            return [(await layer.receive(channel))["type"] for _ in range(2)]

    assert asyncio.run(asyncio.wait_for(listen(), 10)) == ["before", "after"]
