"""Two threads take turns with the GIL, while the first one waits for a lock."""

import threading
import time


def compete():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        pass


threads = [threading.Thread(target=compete) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
