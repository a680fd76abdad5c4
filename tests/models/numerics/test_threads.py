import threading
from contextlib import closing

import pytest
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before any limit is set.
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from kgrec.models.numerics.threads import in_threads, one_ahead, torch_threads


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}, torch.get_num_threads()


def test_tasks_run_side_by_side_on_one_thread_each_and_come_back_in_order():
    both = threading.Barrier(2, timeout=60)

    def work(task):
        both.wait()
        return task, counts()

    with threadpool_limits(2, "blas"), torch_threads(2):
        assert in_threads(work, range(6)) == [(task, ({1}, 1)) for task in range(6)]
        assert counts() == ({2}, 2)


def test_a_failed_task_is_raised_and_the_threads_are_given_back():
    before = counts()
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda task: 1 / task, range(100))
    assert counts() == before


def test_items_made_ahead_keep_their_order_and_stop_with_their_reader():
    made = []
    assert list(one_ahead(range(5))) == list(range(5))
    with closing(one_ahead(made.append(number) or number for number in range(100))) as items:
        assert next(items) == 0
    assert made == [0, 1]
