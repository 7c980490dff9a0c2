import time
from functools import partial

import pytest

from napari_mosaic.model import cores


@pytest.mark.parametrize("count", [1, 2])
def test_work_alongside_is_done_in_order_and_its_errors_come_back(monkeypatch, count):
    monkeypatch.setattr(cores, "own_cores", lambda: count)
    done = []

    def work(number):
        time.sleep(0.01 * (3 - number))
        done.append(number)

    with cores.alongside() as meanwhile:
        for number in range(3):
            meanwhile(partial(work, number))
    assert done == [0, 1, 2]
    with pytest.raises(ZeroDivisionError), cores.alongside() as meanwhile:
        meanwhile(lambda: 1 / 0)
