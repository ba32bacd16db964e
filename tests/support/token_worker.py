"""A process that wants the `own` credential's token, as a worker does for a call. SIGUSR1 sets it off."""

import signal
from functools import partial
from types import SimpleNamespace

from secondkey.startup import open_data

if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    open_data()
    from accounts.secrets import read_secret
    from dispatch.catalog.in_force import current_catalog
    from dispatch.oauth.tokens import access_token

    entry = current_catalog("default").config.credentials["own"]
    call = SimpleNamespace(
        tenant="default", principal_id="", accounts=(), secret=partial(read_secret, "default")
    )
    print("waiting")
    signal.sigwait([signal.SIGUSR1])
    print("got", access_token("own", entry, call))
