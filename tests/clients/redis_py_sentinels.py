"""redis-py's Sentinel client, with a password for the master and none for the sentinels."""
import sys

import redis.sentinel

sentinel = redis.sentinel.Sentinel([("127.0.0.1", int(sys.argv[1]))], min_other_sentinels=1,
                                   sentinel_kwargs={"client_name": "app"}, password="pw")
assert sentinel.master_for("mymaster").set("k", "v")
assert len(sentinel.discover_slaves("mymaster")) == 1
assert sentinel.slave_for("mymaster").get("k") == b"v"
print("done")
