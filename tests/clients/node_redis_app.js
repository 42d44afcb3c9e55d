import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { createClient, WatchError } from 'redis';

const url = `redis://127.0.0.1:${process.argv[2]}`;
const redis = await createClient({ url }).connect();
const other = await redis.duplicate().connect();
const caching = await createClient({ url, RESP: 3, clientSideCache: { ttl: 0 } }).connect();

for (let stock = 5; stock > 0; stock--) {
  await redis.set('stock', stock);
  const reads = await Promise.all(Array.from({ length: 30 }, () => redis.get('stock')));
  assert.deepEqual(new Set(reads), new Set([String(stock)]));
  while ((await caching.get('stock')) !== String(stock)) await setTimeout(5);
  await caching.get('stock');
}
assert.ok(caching.clientSideCache.stats().hitCount >= 5);

await redis.zAdd('board', { score: 1.5, value: 'a' });
assert.deepEqual(await redis.zRangeWithScores('board', 0, -1), [{ score: 1.5, value: 'a' }]);
assert.deepEqual(await redis.multi().incr('{u}a').incrBy('{u}b', 2).exec(), [1, 2]);
await redis.watch('stock');
await other.incr('stock');
await assert.rejects(redis.multi().decr('stock').exec(), WatchError);

const scanned = [];
for await (const batch of redis.scanIterator()) scanned.push(...batch);
assert.deepEqual(scanned.sort(), ['board', 'stock', '{u}a', '{u}b']);

const popped = other.blPop('queue', 0);
await redis.rPush('queue', 'job');
assert.equal((await popped).element, 'job');
let hear;
const heard = new Promise((resolve) => { hear = resolve; });
await other.pSubscribe('news.*', hear);
await redis.publish('news.today', 'hello');
assert.equal(await heard, 'hello');

await Promise.all([redis.close(), other.close(), caching.close()]);
console.log('done');
