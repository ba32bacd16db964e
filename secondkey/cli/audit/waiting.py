"""Waiting for the sealer."""


def catch_up(tenant: str) -> str:
    from audit.upkeep import bring_up_to_date

    return bring_up_to_date(tenant, seconds=60)
