import sys

from redis import Redis
from rq import Queue, Worker

connection = Redis("127.0.0.1", int(sys.argv[1]))
queue = Queue(connection=connection)
jobs = [queue.enqueue("operator.add", n, 1) for n in range(10)]
jobs.append(queue.enqueue("operator.add", 10, 1, depends_on=jobs[-1]))
failing = queue.enqueue("operator.truediv", 1, 0)
worker = Worker([queue], connection=connection)
assert worker.ip_address.startswith("127.0.0.1:")  # It finds itself in CLIENT LIST.
worker.work(burst=True)
assert [job.latest_result().return_value for job in jobs] == list(range(1, 12))
assert queue.failed_job_registry.get_job_ids() == [failing.id]
print("done")
