<?php
function expect($got, $wanted) {
    if ($got !== $wanted) throw new Exception(var_export($got, true));
}

$redis = new Redis();
$redis->pconnect('127.0.0.1', (int) $argv[1]);
$redis->select(1);
for ($stock = 5; $stock > 0; $stock--) {
    $redis->set('stock', $stock);
    for ($read = 0; $read < 30; $read++) expect($redis->get('stock'), "$stock");
}
$redis->watch('stock');
expect($redis->multi()->decr('stock')->get('stock')->exec(), [0, '0']);
expect($redis->pipeline()->rPush('queue', 'job')->hSet('user', 'a', 'b')->exec(), [1, 1]);
expect($redis->blPop(['queue'], 1), ['queue', 'job']);
expect($redis->eval("return redis.call('hget', KEYS[1], 'a')", ['user'], 1), 'b');
$keys = [];
$cursor = null;
while (($batch = $redis->scan($cursor)) !== false) $keys = array_merge($keys, $batch);
sort($keys);
expect($keys, ['stock', 'user']);
expect(isset($redis->info()['redis_version']), true);
echo "done\n";
