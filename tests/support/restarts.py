"""An agent that has restarted has nothing but what it saved."""

import asyncio
import multiprocessing


def in_new_process(function, *arguments):
    """What an async function returns in a new interpreter. Its module must import without Django."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_run, (function, arguments)).get(150)


def _run(function, arguments):
    return asyncio.run(function(*arguments))
