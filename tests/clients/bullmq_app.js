import assert from 'node:assert/strict';
import { FlowProducer, Queue, QueueEvents, Worker } from 'bullmq';

const options = { connection: { host: '127.0.0.1', port: Number(process.argv[2]) } };
if (process.argv[3]) options.prefix = process.argv[3];
const queue = new Queue('sums', options);
const events = new QueueEvents('sums', options);
const flows = new FlowProducer(options);
const worker = new Worker('sums', async (job) => {
  if (job.name === 'flaky' && job.attemptsMade === 0) throw new Error('not yet');
  return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.n);
}, options);
await Promise.all([events.waitUntilReady(), worker.waitUntilReady()]);

const jobs = await queue.addBulk(Array.from({ length: 20 }, (_, n) => ({ name: 'plain', data: { n } })));
jobs.push(await queue.add('late', { n: 20 }, { delay: 200 }));
jobs.push(await queue.add('flaky', { n: 21 }, { attempts: 2 }));
jobs.push((await flows.add({
  name: 'parent', queueName: 'sums', data: { n: 20 },
  children: [{ name: 'child', queueName: 'sums', data: { n: 2 } }],
})).job);
assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished(events))),
  jobs.map((_, n) => n));
assert.equal((await queue.getJobCounts()).completed, 24);
assert.equal((await queue.getWorkers()).length, 1);

await Promise.all([worker.close(), events.close(), flows.close(), queue.close()]);
console.log('done');
