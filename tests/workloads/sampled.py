"""Spends its time in known lines, with nothing but Python. A line's comment is its name."""

import multiprocessing
import sys
import threading
import time

SPELL = 0.02


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(20_000))  # spin


class Layer:
    """Called from C, as a module of PyTorch is."""

    def __call__(self):
        return list(self.rows())

    def rows(self):
        yield spin(SPELL)


def hold_gil(asked):
    while asked.acquire():
        sum(range(1_500_000))  # gil


def serve(pipe):
    while pipe.recv():
        time.sleep(SPELL)  # child
        pipe.send(1)


def monitor():
    while True:
        time.sleep(0.1)


def größe():
    time.sleep(SPELL)  # sleep


def lines(start_method):
    time.sleep(0.5)  # startup
    import trainprof

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context(start_method).Process(target=serve, args=[theirs]).start()
    asked = threading.Semaphore(0)
    threading.Thread(target=hold_gil, args=[asked], daemon=True).start()
    threading.Thread(target=monitor, daemon=True).start()
    for _ in range(16):
        with trainprof.phase("data"):
            ours.send(1)
            ours.recv()
        with trainprof.phase("forward"):
            Layer()()
        with trainprof.phase("backward"):
            größe()
        with trainprof.phase("optimizer"):
            asked.release()
            for _ in range(4):
                time.sleep(0.0005)
        trainprof.step()
    ours.send(0)
    time.sleep(0.3)  # shutdown


def left_leaf():
    return sum(range(20))


def right_leaf(unused=None):
    return sum(range(20))


def left():
    left_leaf()


def right():
    sum(range(20))
    return [*map(right_leaf, [1])]


def calls():
    """Its stack changes every few hundred nanoseconds."""
    import trainprof

    end = time.monotonic() + 1
    trainprof.step()
    while time.monotonic() < end:
        left()  # left
        sum(range(20))
        right()  # right
    trainprof.step()


def generated():
    """Each code object is freed before the next is made, and so has the same address."""
    import trainprof

    for number in range(30):
        text = "\n" * number + "time.sleep(0.01)"
        exec(compile(text, f"made-{number + 1}.py", "exec"), {"time": time})
        trainprof.step()


def deep(left=600):
    import trainprof

    if left > 0:
        return deep(left - 1)
    trainprof.step()
    time.sleep(0.3)  # deep
    return trainprof.step()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
