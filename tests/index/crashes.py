"""Kills a writer at random moments, and checks that nothing it acknowledged is lost.

For a longer run than the tests': python -m tests.index.crashes 1000
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import edgehash

BATCH = 5


def after(step, ids):
    """The ids that are there once `step` is done: steps add a batch, add another, remove one, compact."""
    if step % 4 < 2:
        return ids | set(range(BATCH * step, BATCH * (step + 1)))
    return ids - set(range(BATCH * (step - 2), BATCH * (step - 1))) if step % 4 == 2 else ids


def write_forever(bundle, step, acknowledge):
    index = edgehash.Index(bundle)
    while True:
        ids = set(index.ids().tolist())
        if added := sorted(after(step, ids) - ids):
            index.add(codes=np.uint64(added)[:, None], ids=added, payloads=map(str, added))
        index.remove(ids - after(step, ids))
        if step % 4 == 3:
            index.compact()
        os.write(acknowledge, b".")
        step += 1


def survive(folder, kills):
    """Returns how many steps were acknowledged."""
    bundle = edgehash.export(edgehash.Model(64), None, folder / "bundle")
    step, ids = 0, set()
    for pause in np.random.default_rng(0).uniform(0, 0.01, kills):
        heard, acknowledge = os.pipe()
        if (writer := os.fork()) == 0:
            try:
                write_forever(bundle, step, acknowledge)
            finally:
                os._exit(1)
        os.close(acknowledge)
        with os.fdopen(heard, "rb") as acknowledgements:
            first = acknowledgements.read(1)
            time.sleep(pause)
            os.kill(writer, signal.SIGKILL)
            assert os.waitpid(writer, 0)[1] == signal.SIGKILL
            for _ in first + acknowledgements.read():
                step, ids = step + 1, after(step, ids)

        index = edgehash.Index(bundle)
        index.verify()
        found = index.ids().tolist()
        assert set(found) in (ids, after(step, ids))
        assert index.codes()[:, 0].tolist() == found == list(map(int, index.payloads(found)))
    return step


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        steps = survive(Path(temporary), int(sys.argv[1]))
    print(f"{sys.argv[1]} kills lost none of {steps} acknowledged steps")
