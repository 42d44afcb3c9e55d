// ioredis's Sentinel client, with a password for the master and none for the sentinels. It checks
// the role of each server that it is sent to.
import assert from 'node:assert/strict';
import Redis from 'ioredis';

const sentinels = [{ host: '127.0.0.1', port: Number(process.argv[2]) }];
const [master, replica] = ['master', 'slave'].map((role) => new Redis({
  sentinels, name: 'mymaster', password: 'pw', role, failoverDetector: true,
}));

await master.set('k', 'v');
assert.equal(await replica.get('k'), 'v');

master.disconnect();
replica.disconnect();
console.log('done');
