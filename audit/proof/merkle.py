"""The Merkle tree of RFC 6962, section 2.1."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

# The hash of the complete subtree that has this height and is the nth of that height, from zero.
SubtreeHash = Callable[[int, int], bytes]


class Subtree(NamedTuple):
    height: int
    number: int
    hash: bytes


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """A growing tree. It keeps only its frontier: the largest complete subtrees, from left to right."""

    def __init__(self, size: int = 0, frontier: Iterable[bytes] = ()) -> None:
        self.size = size
        self.frontier = list(frontier)

    def append(self, hashed: bytes, *, report_from: int = 1) -> list[Subtree]:
        """Add a leaf's hash. Returns the subtrees of at least that height which it completes."""
        completed, height, number = [], 0, self.size
        while number & 1:
            hashed, height, number = node_hash(self.frontier.pop(), hashed), height + 1, number >> 1
            if height >= report_from:
                completed.append(Subtree(height, number, hashed))
        self.frontier.append(hashed)
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        return _joined(self.frontier)


def root_of(hashes: Iterable[bytes]) -> bytes:
    tree = Tree()
    for hashed in hashes:
        tree.append(hashed)
    return tree.root


def inclusion_path(position: int, size: int, subtree: SubtreeHash) -> list[bytes]:
    """The hashes that lead from a leaf to the root of a tree of this size, nearest the leaf first."""
    path, start, end = [], 0, size
    while end - start > 1:
        middle = start + _largest_power_below(end - start)
        if position < middle:
            path.append(_range_hash(middle, end, subtree))
            end = middle
        else:
            path.append(_range_hash(start, middle, subtree))
            start = middle
    return path[::-1]


def is_included(hashed: bytes, position: int, size: int, path: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= position < size:
        return False
    siblings, last = list(path), size - 1
    while last:
        # A last node with no right sibling is carried up as it is.
        if position & 1 or position < last:
            if not siblings:
                return False
            sibling = siblings.pop(0)
            hashed = node_hash(sibling, hashed) if position & 1 else node_hash(hashed, sibling)
        position, last = position >> 1, last >> 1
    return not siblings and hashed == root


def _largest_power_below(count: int) -> int:
    return 1 << (count - 1).bit_length() - 1


def _range_hash(start: int, end: int, subtree: SubtreeHash) -> bytes:
    frontier = []
    while start < end:
        height = (end - start).bit_length() - 1
        frontier.append(subtree(height, start >> height))
        start += 1 << height
    return _joined(frontier)


def _joined(frontier: Sequence[bytes]) -> bytes:
    if not frontier:
        return sha256(b"").digest()
    root = frontier[-1]
    for left in reversed(frontier[:-1]):
        root = node_hash(left, root)
    return root
