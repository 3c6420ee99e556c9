"""A batch that is cut into shares before its turn has come."""

from random import Random

from binsync.model.values import dump
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import Primary
from binsync.sinks.redis.sorting import later_strings


def test_what_a_full_server_sheds_is_cut_anew():
    documents = [part for id in range(9000) for part in (f"t:{id}", b"{}")]
    staged = Primary(None, None).with_shares(Operations(stored=documents))
    assert [part for share in staged.shares for part in share.stored] == documents
    assert staged.shed().shares is None


def test_a_hashs_strings_are_counted_whatever_they_hold():
    chance = Random(1)
    for _ in range(300):
        texts = ["".join(chance.choices('",\\é ', k=chance.randrange(70))) + "." for _ in range(chance.randint(1, 9))]
        assert later_strings(dump([*texts, None])) == len(texts) - 1
    assert later_strings(b"") == 0
