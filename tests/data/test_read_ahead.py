"""A file's next block is fetched during the work on this one, and only if it is wanted."""

import threading

import numpy as np
import pytest

from fastclust.data.mapped import Mapped
from fastclust.data.streamed import Streamed
from sources import Sliceable, mapped

X = np.arange(200.0).reshape(100, 2)


def first_value(block):
    return block.X[0, 0]


class Announcing(Sliceable):
    def __init__(self, X):
        super().__init__(X)
        self.begun = {start: threading.Event() for start in range(0, 100, 10)}

    def __getitem__(self, rows):
        self.begun[rows.start].set()
        return super().__getitem__(rows)


def test_the_next_block_is_read_during_the_work_on_this_one():
    def work(block):
        value = first_value(block)
        assert block.start in (0, 90) or source.begun[block.start + 10].wait(30)
        assert block.start >= 80 or not source.begun[block.start + 20].is_set()
        return value

    source = Announcing(X)
    assert list(Streamed(source, 10).map(work)) == list(X[::10, 0])
    assert source.passes == 1


@pytest.mark.parametrize("wanted", [[], [0], [40], [0, 20, 40]])
def test_a_pass_that_wants_single_blocks_reads_no_other(wanted):
    source = Sliceable(X)
    list(Streamed(source, 10).map(lambda block: block.start in wanted and first_value(block)))
    assert [start for start, _ in source.reads] == wanted


def test_a_block_whose_memo_has_the_answer_is_not_read():
    source = Sliceable(X)
    data = Streamed(source, 10)
    list(data.map(lambda block: block.start in (30, 40, 90) and block.memo.update(answer=1)))
    list(data.map(lambda block: block.memo.get("answer") or first_value(block)))
    assert [start for start, _ in source.reads] == [0, 10, 20, 50, 60, 70, 80]


def test_a_source_that_serves_one_thread_works():
    class Loyal(Sliceable):
        def __getitem__(self, rows):
            assert threading.current_thread() is owner
            return super().__getitem__(rows)

    owner = threading.current_thread()
    assert list(Streamed(Loyal(X), 10).map(first_value)) == list(X[::10, 0])


def test_a_failed_pass_leaves_no_thread(tmp_path):
    data = Mapped(mapped(tmp_path / "X.npy", X), 10)
    with pytest.raises(ZeroDivisionError):
        list(data.map(lambda block: 1 / int(first_value(block) - 100)))
    assert not [thread for thread in threading.enumerate() if "fastclust" in thread.name]
