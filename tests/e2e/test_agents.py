"""What monitoring agents ask."""

import pytest
from harness.resp import ReplyError
from harness.servers import Redis
from users import log_in

FREE = ["SLOWLOG LEN", "SLOWLOG HELP", "LATENCY LATEST", "LATENCY HISTORY command",
        "LATENCY DOCTOR", "MEMORY DOCTOR"]


@pytest.mark.parametrize("mode", ["one", "ketama", "cluster"])
def test_what_shows_no_arguments_is_served_under_the_shipped_acl(keep, begin, mode):
    _, proxy = begin(mode, auth="password", protected_mode=False)
    for line in FREE + (["LATENCY HISTOGRAM", "MEMORY STATS"] if mode == "one" else []):
        assert not isinstance(proxy.call(*line.split()), ReplyError), line
    for line in ["SLOWLOG GET", "SLOWLOG RESET", "LATENCY RESET"]:
        assert "for administrators" in proxy.call(*line.split())


def test_slowlog_get_needs_a_users_own_right(keep, begin):
    estate, proxy = begin("ketama")
    estate.acl("agent", "on", ">agent-pw", "+slowlog|get")
    assert log_in(keep, proxy, "agent").call("SLOWLOG", "GET", 5) == []
    assert log_in(keep, proxy, "cart").call("SLOWLOG", "GET").startswith("NOPERM")


def test_the_reports_of_several_shards_read_as_one_even_with_one_down(keep, start):
    shards = [keep(Redis("--latency-monitor-threshold", "5", "--enable-debug-command", "yes"))
              for _ in range(3)]
    proxy = start(shards, admin_commands=["SLOWLOG GET"])
    for shard, seconds in zip(shards, (0.06, 0.015)):
        shard.call("DEBUG", "SLEEP", seconds)
        # On a busy machine, any later command could add to the reports.
        shard.call("CONFIG", "SET", "latency-monitor-threshold", 0, "slowlog-log-slower-than", -1)
    shards[2].kill()
    worst = max(event[3] for shard in shards[:2] for event in shard.call("LATENCY", "LATEST")
                if event[0] == b"command")
    assert [event[3] for event in proxy.call("LATENCY", "LATEST") if event[0] == b"command"] == [
        worst]
    assert proxy.call("SLOWLOG", "LEN") == len(proxy.call("SLOWLOG", "GET", -1)) >= 2
