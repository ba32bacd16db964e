"""Which calls of a turn wait for which. Positions count from zero."""

from graphlib import CycleError, TopologicalSorter

from secondkey_common.errors import Refusal

# For each position, the positions that it waits for, and whether each must succeed.
Waits = dict[int, dict[int, bool]]


def plan(is_write: list[bool], after: dict[int, list[int]]) -> Waits:
    """In an order where every call comes after those that it waits for."""
    positions = range(len(is_write))
    if any(each not in positions for position, earlier in after.items() for each in (position, *earlier)):
        raise Refusal(
            f"`after` names a position outside this turn, which has {len(is_write)} calls (from 0)."
        )
    waits: Waits = {}
    for position in positions:
        writes_before = {earlier: is_write[position] for earlier in range(position) if is_write[earlier]}
        waits[position] = writes_before | dict.fromkeys(after.get(position, ()), True)
    _in_order(waits)

    # A read proposed before a write should see the world before it, unless `after` says otherwise.
    for write in filter(is_write.__getitem__, positions):
        followers = _followers(write, waits) if after else set()
        for read in range(write):
            if read not in followers:
                waits[write].setdefault(read, False)
    return {position: waits[position] for position in _in_order(waits)}


def nearest(after: dict[str, bool], made: dict[str, dict[str, bool]], writes: set[str]) -> dict[str, bool]:
    """`after`, by call id, without what the rest of it implies. `made` has each earlier call's whole `after`.

    A call that succeeded has outwaited all that it followed. Any other stands only for the writes that it
    needed, which `predecessors` looks up if it ends without starting.
    """
    kept: dict[str, bool] = {}
    implied: dict[str, bool] = {}
    for id in sorted(after, reverse=True):
        if id in implied and implied[id] >= after[id]:
            continue
        kept[id] = after[id]
        for earlier, must in made.get(id, {}).items():
            if after[id]:
                implied[earlier] = must or implied.get(earlier, False)
            elif must and earlier in writes:
                implied.setdefault(earlier, False)
    return kept


def _in_order(waits: Waits) -> list[int]:
    try:
        return list(TopologicalSorter(waits).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise Refusal(f"`after` makes a cycle ({cycle}). Writes always run in the order proposed.") from None


def _followers(position: int, waits: Waits) -> set[int]:
    found = {position}
    while more := {each for each in waits.keys() - found if not found.isdisjoint(waits[each])}:
        found |= more
    return found
