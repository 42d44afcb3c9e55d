"""Who may do what, and the commands about heatsink's own clients."""

import pytest
from harness.servers import Redis, wait_for
from helpers import EAGER, heat, keys_on, wait_all_returned, wait_tracking


def test_hello_can_log_in(keep, start, redis):
    proxy = start([redis], password="pw")
    wait_tracking(proxy)
    client, calls_at_start = keep(proxy.connect()), redis.calls()
    assert client.call("HELLO", 3).startswith("NOAUTH")
    assert client.call("HELLO", 3, "AUTH", "default", "no").startswith("WRONGPASS")
    assert client.call("NOPE").startswith(("ERR unknown command", "NOAUTH"))
    assert redis.calls() == calls_at_start
    hello = client.call("HELLO", 3, "AUTH", "default", "pw", "SETNAME", "me")
    assert (hello[b"server"], hello[b"proto"]) == (redis.call("HELLO", 3)[b"server"], 3)
    assert client.pipeline([("CLIENT", "ID"), ("CLIENT", "GETNAME")]) == [hello[b"id"], b"me"]
    assert client.call_raw("GET", "k") == b"_\r\n"
    assert client.pipeline([("RESET",), ("GET", "k")])[1].startswith("NOAUTH")


def test_client_list_and_kill_are_about_our_clients(keep, start, shards):
    proxy = start(shards)
    worker, listener, admin = (keep(proxy.connect()) for _ in range(3))
    worker.pipeline([("CLIENT", "SETNAME", "w"), ("CLIENT", "SETINFO", "lib-name", "lib"),
                     ("SELECT", 2)])
    listener.call("SUBSCRIBE", "c")
    rows = [dict(field.split("=") for field in line.split())
            for line in admin.call("CLIENT", "LIST").decode().splitlines()]
    real = keep(Redis(program="redis-server")).call("CLIENT", "INFO").decode().split()
    assert len(rows) == 3 and set(rows[0]) >= {field.split("=")[0] for field in real}
    address = "%s:%d" % worker.socket.getsockname()
    assert rows[0].items() >= {"name": "w", "lib-name": "lib", "db": "2", "addr": address,
                               "laddr": proxy.address, "cmd": "select"}.items()
    assert (rows[1]["flags"], rows[1]["sub"]) == ("P", "1")
    assert admin.call("CLIENT", "KILL", address) == "OK"
    assert admin.call("CLIENT", "KILL", "TYPE", "pubsub") == 1
    assert worker.read_to_end() == listener.read_to_end() == b""
    assert admin.call("CLIENT", "KILL", "USER", "default") == 0
    assert admin.call("CLIENT", "KILL", "USER", "default", "SKIPME", "no") == 1
    assert admin.read_to_end() == b""


@pytest.mark.parametrize("allow_admin", [False, True])
def test_config_get_reveals_no_secret(keep, start, allow_admin):
    redis = keep(Redis("--requirepass", "s3cret", "--masterauth", "s3cret", "--masteruser",
                       "s3cret", "--tls-key-file-pass", "s3cret"))
    client = keep(start([redis], backend_password="s3cret", allow_admin=allow_admin).connect())
    client.call("AUTH", "s3cret")
    for protocol in (2, 3):
        said = b"".join(client.pipeline([
            ("HELLO", protocol), ("CONFIG", "GET", "*"), ("CONFIG", "GET", "REQUIREPASS"),
            ("MULTI",), ("CONFIG", "GET", "*"), ("EXEC",)], raw=True))
        assert said.count(b"maxmemory-policy") == 2 and b"s3cret" not in said


def test_without_allow_admin_nothing_but_data_commands_gets_through(keep, start, redis):
    proxy = start([redis])
    wait_tracking(proxy)
    client, calls_at_start = keep(proxy.connect()), redis.calls()
    for line in ["CONFIG SET hz 1", "DEBUG SLEEP 0", "ACL LIST", "MIGRATE h 1 k 0 1", "MONITOR",
                 "SHUTDOWN", "REPLICAOF NO ONE", "SYNC", "MODULE LIST", "CLIENT PAUSE 1", "SAVE",
                 "SLOWLOG GET", "RESTORE-ASKING k 0 v"]:
        assert "allow_admin" in client.call(*line.split()), line
    for line in ["PSYNC ? -1", "REPLCONF ACK 0", "SCRIPT DEBUG YES"]:
        assert "not supported" in client.call(*line.split()), line
    assert client.call("PING") == "PONG" and redis.calls() == calls_at_start


def test_allow_admin_forwards_the_rest(keep, start):
    shards = [keep(Redis("--enable-debug-command", "yes")) for _ in range(3)]
    proxy = start(shards, allow_admin=True, **EAGER)
    keys = keys_on(proxy, shards)
    client, monitor = keep(proxy.connect()), keep(proxy.connect())
    assert client.call("CONFIG", "SET", "maxmemory-samples", 7) == "OK"
    assert [s.call("CONFIG", "GET", "maxmemory-samples")[1] for s in shards] == [b"7"] * 3
    assert "several shards" in client.call("REPLICAOF", "NO", "ONE")
    heat(client, "GET", "key:1")
    client.call("DEBUG", "POPULATE", 2)
    assert client.call("GET", "key:1") == b"value:1"

    assert monitor.call("MONITOR") == "OK"
    for key in keys:
        client.call("INCR", key)
        assert monitor.read().endswith(f'"INCR" "{key}"')
    monitor.close()
    assert all("encoding:int" in client.call("DEBUG", "OBJECT", key) for key in keys)
    wait_all_returned(proxy)


def test_sync_passes_the_replication_stream_on(keep, start):
    redis = keep(Redis("--repl-diskless-sync", "no"))
    proxy = start([redis], allow_admin=True)
    with proxy.connect() as replica:
        replica.send("SYNC")
        while not (header := replica.reader.readline().strip()):
            pass
        assert replica.reader.read(int(header[1:])) == (redis.folder / "dump.rdb").read_bytes()
        proxy.call("SET", "k", "v")
        wait_for(lambda: replica.read() == [b"SET", b"k", b"v"])
    wait_for(lambda: proxy.stats()["clients"] == 0)


def test_admin_commands_allows_only_what_it_lists(keep, start, shards):
    proxy = start(shards,
                  admin_commands=["config set Notify-Keyspace-Events", "SLOWLOG LEN", "SAVE"])
    client = keep(proxy.connect())
    assert client.pipeline([("CONFIG", "SET", "notify-keyspace-events", "Ex"), ("SLOWLOG", "LEN"),
                            ("SAVE",)]) == ["OK", 0, "OK"]
    assert all(shard.call("CONFIG", "GET", "notify-keyspace-events")[1] for shard in shards)
    for line in ["CONFIG SET hz 1", "CONFIG SET notify-keyspace-events Ex hz 1", "CONFIG REWRITE",
                 "CONFIG SET hz notify-keyspace-events", "SLOWLOG RESET", "BGSAVE", "MONITOR"]:
        assert "admin_commands" in client.call(*line.split()), line
        assert client.pipeline([("MULTI",), line.split(), ("EXEC",)])[2].startswith("EXECABORT")
    assert all(shard.call("CONFIG", "GET", "hz")[1] == b"10" for shard in shards)
    assert not proxy.reload(admin_commands=["CONFIG GET a b"]) and "admin_commands" in proxy.log()
