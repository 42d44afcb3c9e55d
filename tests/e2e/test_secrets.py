"""Passwords in files and in lists."""

import base64
import subprocess

import pytest
from harness.servers import Heatsink, Redis, wait_for
from harness.topologies import Sentinels
from helpers import fetch


def check(*flags):
    return subprocess.run([Heatsink.default_program, "--check", *flags], text=True,
                          capture_output=True)


def accepted(proxy, *passwords):
    return [password for password in passwords if proxy.call("AUTH", password) == "OK"]


def test_a_password_is_rotated_through_a_list_and_no_client_is_dropped(keep, start, redis):
    proxy = start([redis], password="old")
    client = keep(proxy.connect())
    client.call("AUTH", "old")
    assert proxy.reload(password=["old", "new"])
    assert accepted(proxy, "old", "new", "", "other") == ["old", "new"]
    assert proxy.reload(password=["new"]) and accepted(proxy, "old", "new") == ["new"]
    assert not proxy.reload(password=[]) and not proxy.reload(password=["new", ""])
    assert client.call("GET", "k") is None and proxy.call("GET", "k").startswith("NOAUTH")


def test_the_clients_file_is_read_again_and_a_bad_one_changes_nothing(start, redis, tmp_path):
    file = tmp_path / "passwords"
    file.write_bytes(b"\xef\xbb\xbffirst one\r\n\r\nsecond\r\n")
    proxy = start([redis], password_file=str(file))
    assert accepted(proxy, "first one", "second", "third") == ["first one", "second"]
    file.write_text("third")
    assert proxy.reload() and accepted(proxy, "second", "third") == ["third"]
    file.write_text("\n")
    assert not proxy.reload() and "holds no password" in proxy.log()
    file.unlink()
    assert not proxy.reload() and accepted(proxy, "third") == ["third"]
    assert "third" not in proxy.log() + proxy.text("/stats")


def test_every_other_password_can_come_from_a_file_that_is_read_again(keep, start, tmp_path):
    group, fleet = keep(Sentinels(replicas=0, sentinels=1)), keep(Redis("--requirepass", "pw"))
    admin = keep(group.servers[0].connect())
    admin.call("ACL", "SETUSER", "heatsink", "on", ">pw", "~*", "&*", "+@all")
    files = {f"{name}_password_file": tmp_path / name
             for name in ("http", "backend", "sentinel", "fleet")}
    for file in files.values():
        file.write_text("wrong\n")
    proxy = start(["main"], mode="sentinel", sentinels=group.sentinels, backend_user="heatsink",
                  fleet_redis=fleet, fleet_name="shop", **{k: str(v) for k, v in files.items()})
    for name, file in files.items():
        file.write_text(f"{group.PASSWORD if 'sentinel' in name else 'pw'}\n")
    assert proxy.reload()
    client = keep(proxy.connect())
    wait_for(lambda: client.pipeline([("AUTH", "pw"), ("SET", "k", "v")]) == ["OK", "OK"])
    login = {"Authorization": "Basic " + base64.b64encode(b":pw").decode()}
    wait_for(lambda: '"connected": true' in fetch(proxy, "/hotkeys?scope=fleet", login)[1])
    assert fetch(proxy, "/stats")[0] == 401


@pytest.mark.parametrize("name", ["password", "http_password", "backend_password"])
def test_what_looks_like_a_variable_gets_a_warning_and_both_settings_an_error(tmp_path, name):
    conf = tmp_path / "conf"
    conf.write_text(f'{{"{name}": "${{PW}}"}}')
    result = check("--conf", conf)
    assert result.returncode == 0 and f"use {name}_file" in result.stderr
    result = check("--conf", conf, f"--{name}_file", conf)
    assert result.returncode == 1 and "not both" in result.stderr
