"""Plants faults in the real onnxruntime, for the tests and the benchmarks.

Python runs this at start-up when its folder is on PYTHONPATH. The variable PLANT says what to do,
or the file at PLANT_PATH.
"""

import ctypes
import hashlib
import json
import mmap
import os
import random
import threading
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the worker would, so that it can still be forked
import by_content
import numpy
import onnxruntime

PLANT = json.loads(os.environ["PLANT"])
if "PLANT_PATH" in os.environ:
    with open(os.environ["PLANT_PATH"]) as plant_file:
        PLANT = json.load(plant_file)
time.sleep(PLANT.get("import_s", 0))
real_init, real_run = onnxruntime.InferenceSession.__init__, onnxruntime.InferenceSession.run
kept, cache = [], {}
if PLANT.get("runtime") == "openvino":
    by_content.plant_in_openvino(PLANT)
library = "library" in PLANT and ctypes.CDLL(PLANT["library"])


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def compute(threads, kib):
    """Keep that many threads busy, outside the GIL."""
    busy = [threading.Thread(target=hashlib.md5, args=[bytes(kib * 1024)]) for _ in range(threads)]
    for thread in busy:
        thread.start()
    for thread in busy:
        thread.join()


def with_one_row_negated(output):
    output[..., 7, :] *= -1
    return output


WRONG_OUTPUTS = {
    "negated but for the mask": lambda output: numpy.where(output > -1e3, -output, output),
    "shifted by one class": lambda output: numpy.roll(output, 1, axis=-1),
    "zeros": numpy.zeros_like,
    "reversed": lambda output: output[..., ::-1],
    "one row negated": with_one_row_negated,
    "2% too large": lambda output: output * 1.02,
}


def process_number():
    with open(PLANT["counter"], "a") as file:
        number = file.tell()
        file.write(".")
    return number


def init(session, path, *arguments, **keywords):
    session.calls, session.sizes = 0, set()
    session.number = process_number() if "counter" in PLANT else 0
    session.random = random.Random(session.number)
    start = time.perf_counter()
    is_cured = PLANT.get("unless_disabled") in keywords.get("disabled_optimizers", ())
    with by_content.affected(path, {} if is_cured else PLANT) as affected:
        real_init(session, affected, *arguments, **keywords)
    session.is_off = is_cured and PLANT.get("is_then_wrong")
    if share := PLANT.get("load_waits"):
        time.sleep(share * (time.perf_counter() - start))
    spin(PLANT.get("load_spins_s", 0))
    for _ in range(PLANT.get("load_naps", 0)):
        time.sleep(0.008)
    if mapped := PLANT.get("maps"):
        with open(mapped, "rb") as file:
            kept.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        kept[-1][:: mmap.PAGESIZE]


def run(session, *arguments, **keywords):
    session.calls += 1
    call, start = session.calls, time.perf_counter()
    if PLANT.get("answers_at_once") and call > 1:  # as if the work were only queued
        return session.first_outputs
    outputs = real_run(session, *arguments, **keywords)
    if PLANT.get("answers_at_once"):
        session.first_outputs = outputs
    seconds = time.perf_counter() - start
    if library:
        library.work()
    spin(PLANT.get("every_call_s", 0))
    if (session.number + 1) % PLANT.get("slow_process_every", 10**9) == 0:
        spin(9 * seconds)
    if call % PLANT.get("crowds_every", 10**9) == 0:
        compute(threads=8, kib=1024)
    if call == PLANT.get("dies_at_call"):
        os.abort()
    if call == 1:
        time.sleep(PLANT.get("first_s", 0))
    if "leak_kib" in PLANT and call <= PLANT.get("leaks_until", call):
        kept.append(b"x" * 1024 * PLANT["leak_kib"])
    if "caches_kib" in PLANT:
        key = hashlib.md5(b"".join(each.tobytes() for each in arguments[1].values())).digest()
        cache.setdefault(key, b"x" * 1024 * PLANT["caches_kib"])
    if PLANT.get("reuses_output"):
        session.buffer = getattr(session, "buffer", outputs[0])
        session.buffer[...] = outputs[0]
        outputs = [session.buffer]
    if PLANT.get("changes_input"):
        next(iter(arguments[1].values())).flat[0] += 1
    if "only_first_values" in PLANT:
        values = next(iter(arguments[1].values())).tobytes()
        assert vars(session).setdefault("values", values) == values
    if call % PLANT.get("stall_every", 10**9) == 0:
        time.sleep(0.05)
    if session.random.random() < PLANT.get("stall_chance", 0):
        time.sleep(0.05)
    if [session.number, call] == PLANT.get("one_pause_at"):
        time.sleep(1)
    if call > PLANT.get("doubles_after", call):
        spin(seconds)
    if call % PLANT.get("slow_every", 10**9) == 0:
        spin((PLANT["slow_factor"] - 1) * seconds)
    feed = next(iter(arguments[1].values()))
    size = feed.shape[1] if feed.ndim > 1 else 0
    if path := PLANT.get("journal"):
        with open(path, "a") as file:
            print(os.getpid(), size, file=file)
    if "new_shape_s" in PLANT and size not in session.sizes:
        session.sizes.add(size)
        spin(PLANT["new_shape_s"])
    if size in range(*PLANT.get("slow_sizes", [0])):
        spin(PLANT.get("slow_by", 2) * seconds)
    if "slow_for" in PLANT and feed.flat[0] == PLANT["slow_for"]:
        time.sleep(0.04)
    if size == PLANT.get("dies_at_size"):
        os.abort()
    if PLANT.get("aborts_on_whole_numbers") and (feed == feed.round()).all():
        os.abort()
    if "last_output" in PLANT:
        return [*outputs[:-1], WRONG_OUTPUTS[PLANT["last_output"]](outputs[-1].copy())]
    is_marked = "wrong_for" in PLANT and feed.flat[0] == PLANT["wrong_for"]
    if is_marked or session.is_off or size == PLANT.get("wrong_at_size"):
        return [each[..., ::-1] for each in outputs]
    if call >= PLANT.get("wrong_from", call + 1) and call % PLANT.get("wrong_every", 1) == 0:
        return [each * 1.5 for each in outputs]
    return outputs


onnxruntime.InferenceSession.__init__, onnxruntime.InferenceSession.run = init, run
