import assert from 'node:assert/strict';
import { once } from 'node:events';
import Redis from 'ioredis';

const connect = () => new Redis(Number(process.argv[2]), '127.0.0.1');
const redis = connect();
const keys = Array.from({ length: 30 }, (_, n) => `${n}:item`);

await redis.mset(Object.fromEntries(keys.map((key) => [key, 1])));
for (let stock = 5; stock > 0; stock--) {
  await redis.set('stock', stock);
  const reads = await Promise.all(keys.map(() => redis.get('stock')));
  assert.deepEqual(new Set(reads), new Set([String(stock)]));
}
assert.deepEqual(await redis.multi().hset('{u}h', 'a', 1).hgetall('{u}h').incr('{u}n').exec(),
  [[null, 1], [null, { a: '1' }], [null, 1]]);

redis.defineCommand('twice', { numberOfKeys: 1, lua: "return 2 * redis.call('get', KEYS[1])" });
const doubled = await redis.pipeline(keys.map((key) => ['twice', key])).exec();
assert.deepEqual(doubled, keys.map(() => [null, 2]));

const scanned = [];
for await (const batch of redis.scanStream({ match: '*:item' })) scanned.push(...batch);
assert.deepEqual(scanned.sort(), [...keys].sort());

const other = connect();
const popped = other.blpop('queue', 0);
await redis.rpush('queue', 'job');
assert.deepEqual(await popped, ['queue', 'job']);
await other.subscribe('news');
const heard = once(other, 'message');
assert.equal(await redis.publish('news', 'hello'), 1);
assert.deepEqual(await heard, ['news', 'hello']);

await Promise.all([redis.quit(), other.quit()]);
console.log('done');
