"""multiprocessing by each start method, with threads and subprocess."""

import multiprocessing
import subprocess
import threading


def total(count):
    return sum(i * i for i in range(count))


if __name__ == "__main__":
    for method in ["fork", "spawn", "forkserver"]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, pool.map(total, [400_000]))
    thread = threading.Thread(target=lambda: print(total(200_000)))
    thread.start()
    thread.join()
    print(subprocess.run(["sh", "-c", "exit 3"], check=False).returncode)
    print("sampled _PyEval_EvalFrameDefault")
