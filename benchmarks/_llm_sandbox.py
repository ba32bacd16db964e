"""Runs in llm-sandbox's own environment. Prints one run's seconds for each line: pool, cold or tuned."""

import sys
import time

from llm_sandbox import SandboxSession
from llm_sandbox.pool import PoolConfig, create_pool_manager

# In its favour: no environment set-up, and no wait for a polite stop.
OPTIONS = {"image": sys.argv[1], "lang": "python", "skip_environment_setup": True, "keep_template": True}
CONFINED = {"network_mode": "none", "mem_limit": "128m", "pids_limit": 64}
CONFINED |= {"security_opt": ["no-new-privileges"], "stop_signal": "SIGKILL"}

pool = create_pool_manager(
    config=PoolConfig(min_pool_size=2, max_pool_size=4), runtime_configs=dict(CONFINED), **OPTIONS
)
try:
    for line in sys.stdin:
        mode = line.strip()
        runtime = {**CONFINED, "network_disabled": mode == "tuned"}
        options = {"pool": pool} if mode == "pool" else {**OPTIONS, "runtime_configs": runtime}
        began = time.perf_counter()
        with SandboxSession(**options) as session:
            result = session.run("print(1)")
            took = time.perf_counter() - began  # to the result, without its teardown
        assert result.stdout.strip() == "1", result
        print(took, flush=True)
finally:
    pool.close()
