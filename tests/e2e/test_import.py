"""heatsink --import_twemproxy."""

import json
import re

import pytest
from harness.servers import Redis, Twemproxy
from helpers import run_heatsink as run
from pools import finds_keys, sample_keys, write_keys

POOL = """\
# The shop's cache.
shop:
  listen: 127.0.0.1:22121
  redis: true
  hash: murmur
  hash_tag: "::"
  timeout: 400
  servers:
    - 127.0.0.1:6380:1 one
    - 127.0.0.1:6381:2 two
"""


@pytest.fixture
def convert(tmp_path):
    def convert_text(text, *flags):
        (tmp_path / "n.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run("--import_twemproxy", tmp_path / "n.yml", *flags)
    return convert_text


def settings_in(result):
    assert result.returncode == 0, result.stderr
    without_comments = re.sub(r"(?m)^ *//.*", "", result.stdout)
    return json.loads(re.sub(r",(\n *[]}])", r"\1", without_comments))


@pytest.mark.parametrize("tag, pool", [
    ("", {}), ("::", {"hash": "crc32a", "distribution": "modula", "redis_db": 4})])
def test_the_imported_file_takes_over_the_pools_port_password_and_keys(keep, start, tmp_path, tag,
                                                                       pool):
    password = 'p"\\ß//#x'
    a, b, c = (keep(Redis("--requirepass", password, "--unixsocket", str(tmp_path / name)))
               for name in "abc")
    theirs = keep(Twemproxy(
        [f"{a.address}:2 first", f"{a.address}:1 again", f"localhost:0{b.port}:3",
         f"{tmp_path / 'c'}:2"], tag, redis_auth=f"'{password}'", timeout=20000, **pool))
    writer, keys = keep(theirs.connect()), sample_keys(500)
    writer.call("AUTH", password)
    write_keys(writer, keys)
    theirs.kill()

    imported = run("--import_twemproxy", theirs.conf)
    assert ("set redis_db to 0, not 4" in imported.stderr) == ("redis_db" in pool)
    assert password not in imported.stderr
    (tmp_path / "conf").write_text(imported.stdout)
    http_port = theirs.take_port()
    start([a], flags=["--conf", str(tmp_path / "conf"), f"--http_listen=:{http_port}"])
    reader = keep(theirs.connect())
    assert reader.call("GET", "k").startswith("NOAUTH") and reader.call("AUTH", password) == "OK"
    assert finds_keys(reader, keys) and reader.call("DBSIZE") == len(keys)


def test_a_file_reads_the_same_however_it_was_saved(convert):
    clean = convert(POOL)
    assert clean.stderr == "" and settings_in(clean) == {
        "listen": "127.0.0.1:22121", "http_listen": "127.0.0.1:7380", "hash": "murmur",
        "distribution": "ketama", "hash_tag": "::", "redis_db": 0, "timeout_ms": 400,
        "backends": [{"address": "127.0.0.1:6380", "weight": 1, "name": "one"},
                     {"address": "127.0.0.1:6381", "weight": 2, "name": "two"}]}
    for text in ["\ufeff" + POOL, POOL.replace("\n", "\r\n"), POOL.replace("\n", "\r"),
                 POOL.replace("  ", "\t"), POOL.replace("\n", " \t\n\t\n"), POOL.rstrip(),
                 POOL.replace(": ", ":\t").replace("- ", "-\t").replace(" one", "\tone"),
                 POOL.replace("\n", "\t# why\n"), "---\n" + POOL, POOL.replace("400", "'0400'")]:
        assert convert(text).stdout == clean.stdout, text


def test_it_says_what_it_leaves_out_and_what_will_differ(convert):
    result = convert(POOL.replace("127.0.0.1:22121", "0.0.0.0:7380").replace(
        "timeout: 400", "auto_eject_hosts: true\n  server_failure_limit: 2\n  reuseport: true"))
    for note in ["left out auto_eject_hosts: heatsink never moves a key",
                 "left out server_failure_limit", "turned protected_mode off",
                 "timeout_ms to 5000"]:
        assert note in result.stderr
    assert settings_in(result).items() >= {
        "protected_mode": False, "reuse_port": True, "http_listen": "127.0.0.1:7381"}.items()


def test_addresses_keep_the_names_that_twemproxy_gives_them(convert):
    result = convert(POOL.replace("127.0.0.1:22121", "/run/pool.sock 0666")
                     .replace("127.0.0.1:6380:1 one", "::1:6380:1")
                     .replace("127.0.0.1:6381:2 two", "::1:11211:1"))
    assert settings_in(result).items() >= {
        "listen": "/run/pool.sock", "unixsocketperm": "0666",
        "backends": [{"address": "[::1]:6380", "weight": 1, "name": "::1:6380"},
                     {"address": "[::1]:11211", "weight": 1}]}.items()


def test_several_pools_are_listed_and_one_can_be_chosen(convert):
    text = POOL + "old:\n  listen: 127.0.0.1:22122\n  servers:\n  - 127.0.0.1:11211:1\n"
    for flags, expected in [([], "choose one with --pool: shop, old (memcached)"),
                            (["--pool=new"], 'no pool "new", only: shop, old'),
                            (["--pool=old"], 'n.yml:11: the pool "old" is for memcached')]:
        result = convert(text, *flags)
        assert (result.returncode, result.stdout) == (1, "") and expected in result.stderr
    assert convert(text, "--pool", "shop").stdout == convert(POOL).stdout


def test_what_cannot_be_taken_over_is_refused_in_one_line(convert):
    def having(line):
        return POOL.replace("timeout: 400", line)

    for text, expected in [
        (having("distribution: random"), 'the pool "shop" has `distribution: random`'),
        (POOL.replace("true", "false"), "is for memcached"),
        (POOL.replace("true", "yes"), 'n.yml:4: redis: expected "false" or "true", not "yes"'),
        (POOL.replace("murmur", "sha1"), 'n.yml:5: hash: expected "fnv1a_64" or'),
        (having("distrbution: modula"), "n.yml:7: distrbution: twemproxy has no such setting"),
        (having("hash: md5"), "n.yml:7: hash: is given twice"),
        (having("redis_db: -1"), "n.yml:7: redis_db: expected a whole number"),
        (having("redis_auth: [s3cret]"), "n.yml:7: redis_auth: expected one value"),
        (POOL.replace('"::"', "{}"), "n.yml:6: hash_tag: expected one value; put it in quotes"),
        (POOL.replace('"::"', "x"), "n.yml:6: hash_tag: expected two characters"),
        (POOL.replace(":1 one", " one"), 'n.yml:9: servers: expected "host:port:weight"'),
        (POOL.replace(":1 one", ":0"), "n.yml:9: servers: expected a weight of 1"),
        (POOL.replace("two", "one"), 'n.yml:10: servers: "one" is already at'),
        (POOL.replace("6380", "22121"), "is heatsink's own listen address"),
        (POOL.split("  servers")[0], "has no `servers`"),
        (POOL.replace("listen", "#"), "has no `listen`"),
        (POOL + POOL, "n.yml:12: shop: two pools have this name"),
        (POOL + "---\n" + POOL, "n.yml:11: a second YAML document"),
        (having('timeout: "400'), "n.yml:"), (POOL.replace("  hash:", "hash:"), "n.yml:"),
        ("", "has no pools"), ("[" * 100_000, "not valid YAML"),
        (POOL.encode("utf-16"), "save it as UTF-8"),
    ]:
        result = convert(text)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), expected
        assert expected in result.stderr and "s3cret" not in result.stderr


def test_a_pool_with_redis_auth_and_servers_that_need_none_keeps_its_database(keep, start, shards):
    pool = keep(Twemproxy([f"{shard.address}:1" for shard in shards], redis_auth="pw", redis_db=2))
    client, keys = keep(pool.connect()), sample_keys(100)
    assert client.call("AUTH", "pw") == "OK"
    write_keys(client, keys)
    settings = settings_in(run("--import_twemproxy", pool.conf))
    del settings["listen"], settings["http_listen"]
    client = keep(start(**settings).connect())
    assert client.call("AUTH", "pw") == "OK" and finds_keys(client, keys)
