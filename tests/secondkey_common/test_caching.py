import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from secondkey_common.caching import cached_property

pytestmark = pytest.mark.no_database


def test_threads_that_compute_it_at_once_all_get_the_same_value():
    both_inside = threading.Barrier(2, timeout=60)

    class Shared:
        @cached_property
        def value(self):
            both_inside.wait()
            return object()

    shared = Shared()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: shared.value, range(2))
    assert first is second is shared.value
