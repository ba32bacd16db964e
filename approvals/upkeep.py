"""The reviewers' side's periodic work. Any number of processes may do it at once."""


def tick() -> None:
    pass
