import json
import re
from pathlib import Path

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st
from pymerkle import InmemoryTree

from audit.proof import formats, merkle

pytestmark = pytest.mark.no_database

LEAVES = [f"leaf {number}".encode() for number in range(70)]
HASHES = [merkle.leaf_hash(leaf) for leaf in LEAVES]


def subtree(height, number):
    return merkle.root_of(HASHES[number << height : (number + 1) << height])


@pytest.fixture(scope="module")
def independent():
    tree = InmemoryTree(algorithm="sha256")
    for leaf in LEAVES:
        tree.append_entry(leaf)
    return tree


def test_the_manuals_example_has_the_hashes_that_it_says():
    manual = (Path(__file__).parents[2] / "docs/reference/evidence.md").read_text()
    event = json.loads(re.search(r'```json\n(\{"tenant".*?)```', manual, re.DOTALL)[1])
    assert formats.salted_hash(event["salt"], rfc8785.dumps(event["payload"])) == event["payload_hash"]
    leaf = formats.leaf(*(event[name] for name in ("tenant", "kind", "at", "actor", "call", "payload_hash")))
    assert merkle.root_of([merkle.leaf_hash(leaf)]).hex() == event["root"]


def test_every_root_agrees_with_pymerkle(independent):
    for size in range(len(LEAVES) + 1):
        assert merkle.root_of(HASHES[:size]) == independent.get_root(size)


def test_every_path_agrees_with_pymerkle_and_verifies(independent):
    for size in range(1, len(LEAVES) + 1):
        for position in range(size):
            # Its paths have the leaf too, and it counts from one.
            theirs = list(independent.prove_inclusion(position + 1, size).path)
            theirs.remove(HASHES[position])
            assert merkle.inclusion_path(position, size, subtree) == theirs
            assert merkle.is_included(HASHES[position], position, size, theirs, independent.get_root(size))


def test_a_path_proves_only_its_own_leaf_at_its_own_position():
    for size in range(2, 20):
        root = merkle.root_of(HASHES[:size])
        for position in range(size):
            leaf, path = HASHES[position], merkle.inclusion_path(position, size, subtree)
            places = [at for at in range(-1, size + 2) if merkle.is_included(leaf, at, size, path, root)]
            assert places == [position]
            assert not merkle.is_included(HASHES[position - 1], position, size, path, root)
            assert not merkle.is_included(leaf, position, size, path[:-1], root)
            assert not merkle.is_included(leaf, position, size, [*path, root], root)


def test_a_tree_carries_on_from_its_frontier_and_reports_complete_subtrees():
    tree = merkle.Tree()
    for hashed in HASHES:
        tree = merkle.Tree(tree.size, tree.frontier)
        for node in tree.append(hashed):
            assert node.hash == subtree(node.height, node.number)
    assert tree.root == merkle.root_of(HASHES)


@given(st.lists(st.text(), min_size=6, max_size=6))
def test_a_leaf_is_the_rfc_8785_form_of_its_fields(values):
    names = ("tenant", "kind", "at", "actor", "call", "payload_hash")
    assert formats.leaf(*values) == rfc8785.dumps(dict(zip(names, values, strict=True)))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_read_back_has_the_same_canonical_form(number):
    text = rfc8785.dumps(number)
    assert rfc8785.dumps(formats.read_canonical(text.decode())) == text


@given(st.sets(st.integers(0, 40)))
def test_ranges_cover_exactly_their_positions(positions):
    ranges = formats.as_ranges(positions)
    assert {position for position in range(-1, 42) if formats.in_ranges(position, ranges)} == positions
