"""Blocks with the GIL held, after writing the stack that Python itself sees to expected.json."""

import ctypes
import json
import os
import signal
import sys
import threading
import traceback

import trainprof


def block():
    # A signal would end this process, or make the call fail.
    signal.signal(signal.SIGRTMIN, lambda *_: os._exit(9))
    os.mkfifo("go")
    frames = [[each.filename, each.lineno, each.name] for each in traceback.extract_stack()]
    frames[-1][1] = sys._getframe().f_lineno + 3
    with open("expected.json", "w") as file:
        json.dump(frames, file)
    assert ctypes.PyDLL(None).open(b"go", os.O_RDONLY) >= 0


def größe_大(depth):
    if depth:
        return größe_大(depth - 1)
    return block()


class Made:
    def __init__(self, is_last):
        if is_last:
            größe_大(int(sys.argv[1]))


def batches():
    for index in range(100):
        yield Made(
            index == 99,
        )


def helper(started):
    started.set()
    os.read(os.pipe()[0], 1)


started = threading.Event()
threading.Thread(target=helper, args=(started,), daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
started.wait()
trainprof.step()
far = compile("\n" * 700 + "list(batches())", "far.py", "exec")
with trainprof.timer("outer"):
    exec(far)
