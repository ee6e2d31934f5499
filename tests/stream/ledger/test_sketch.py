import random

from hypothesis import given
from hypothesis import strategies as st

from stream.ledger.sketch import MOST_DIFFERENCES, recover, sketch_of

numbers = st.sets(st.integers(0, 2**64 - 1), max_size=20)


@given(numbers, numbers, st.integers(0, 400), st.integers(0, 400))
def test_the_answer_is_the_set_itself_or_none(held, guessed, gone, come):
    held = held | set(range(400))
    guess = guessed | set(range(gone, 400 + come))
    assert recover(sketch_of(held), guess) in (held, None)


def test_as_many_differences_as_promised_are_worked_out_in_a_set_of_any_size():
    chance = random.Random(0)
    for size in (MOST_DIFFERENCES, 500, 5000):
        for come in (0, 1, MOST_DIFFERENCES // 2, MOST_DIFFERENCES):
            keys = [chance.getrandbits(63) for _ in range(size + come)]
            sketch = sketch_of(keys[:size])
            assert len(sketch) == 3072
            assert recover(sketch, set(keys[MOST_DIFFERENCES - come :])) == set(keys[:size])
