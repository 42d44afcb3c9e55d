import sys

from celery import Celery, chord
from celery.contrib.testing.worker import start_worker

url = f"redis://127.0.0.1:{sys.argv[1]}/0"
app = Celery("sums", broker=url, backend=url)


@app.task(name="total")
def total(numbers):
    return sum(numbers)


with start_worker(app, perform_ping_check=False, shutdown_timeout=60):
    results = [total.delay([n, 1]) for n in range(20)]
    assert [result.get(timeout=60) for result in results] == list(range(1, 21))
    assert total.apply_async([[7]], countdown=0.2).get(timeout=60) == 7
    assert chord(total.s([n]) for n in range(5))(total.s()).get(timeout=60) == 10
    assert app.control.ping(timeout=60, limit=1)
print("done")
