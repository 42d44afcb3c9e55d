"""The manual's recipes for production, each followed under load, and the files that they ship."""

import itertools
import json
import re
import time
import urllib.parse
import urllib.request
from contextlib import suppress

import redis as redis_py
import yaml
from balancer import Haproxy
from harness.resp import Connection
from harness.servers import ROOT, Server, wait_for
from helpers import Steady, Workers, fetch, named, run_heatsink
from manual import Terminal, blocks_of
from redis.backoff import NoBackoff
from redis.retry import Retry


class Counters(Workers):
    """Clients that each count up a key of their own, and retry once if their connection closes."""

    def __init__(self, port, is_passing=lambda error: False):
        self.counts = [0] * 4
        self.is_passing = is_passing
        self.clients = [redis_py.Redis(port=port, host="127.0.0.1", retry=Retry(NoBackoff(), 1),
                                       retry_on_error=[redis_py.ConnectionError])
                        for _ in self.counts]
        super().__init__(*(lambda n=n: self.count(n) for n in range(len(self.counts))))

    def count(self, n):
        time.sleep(0.002)
        client = self.clients[n]
        try:
            assert client.incr(f"count:{n}") == self.counts[n] + 1
            self.counts[n] += 1
        except redis_py.ResponseError as error:
            assert self.is_passing(str(error)), error
        assert int(client.get(f"count:{n}") or 0) == self.counts[n]
        if n == 0:  # This one keeps making new connections.
            client.connection_pool.disconnect()

    def go_on_for_a_while(self):
        goal = [count + 20 for count in self.counts]
        wait_for(lambda: self.errors or all(map(int.__gt__, self.counts, goal)), "more writes")


def test_two_instances_behind_haproxy_are_upgraded_in_turn(keep, start, redis):
    proxies = [start([redis], drain_ms=3000, min_qps=20) for _ in range(2)]
    text = (ROOT / "conf/haproxy.cfg").read_text()
    for number, proxy in enumerate(proxies, 1):
        text = text.replace(f"10.0.0.{number}:7379 port 7380",
                            f"{proxy.address} port {proxy.http_port}")
    balancer = keep(Haproxy([line for line in text.splitlines()
                             if line.startswith(" ") and "bind" not in line]))
    with Counters(balancer.port) as load:
        for name, proxy in zip(["one", "two"], proxies):
            load.go_on_for_a_while()
            proxy.process.terminate()
            wait_for(lambda: balancer.status(name) == "DOWN")
            assert proxy.process.wait() == 0
            (proxy.folder / "log").unlink()
            proxy.start()
            wait_for(lambda: balancer.status(name) == "UP")
        load.go_on_for_a_while()


def test_a_draining_instance_is_not_ready_but_serves_until_a_further_signal(start, redis):
    proxy = start([redis], drain_ms=600_000)
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)
    proxy.process.terminate()
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 503)
    assert fetch(proxy, "/healthz")[0] == 200 and proxy.call("INCR", "k") == 1
    proxy.process.terminate()
    assert proxy.process.wait(30) == 0


def test_reload_says_why_a_file_was_refused(start, redis):
    proxy = start([redis])
    proxy.edit(expire_ms="soon")
    result = run_heatsink("--reload", str(proxy.process.pid))
    assert result.returncode == 1
    assert re.search(r'heatsink.conf:\d+: expire_ms: expected .* not "soon"', result.stderr)


def test_one_redis_grows_to_a_cluster_of_two_with_no_key_lost(keep, tmp_path):
    terminal = keep(Terminal(tmp_path, keep))
    first, *steps = blocks_of("docs/growing.md")
    terminal.follow(first)
    keys = [f"key:{n}" for n in range(2000)]
    with Connection(terminal.ports["7379"]) as client:
        client.pipeline(("SET", key, key, "EX", 1000) for key in keys)
    is_paused = False
    port = terminal.ports["7379"]
    with Counters(port, lambda error: is_paused and "NOREPLICAS" in error) as load:
        for step in steps:
            is_paused |= "min-replicas-to-write 99" in step.text
            terminal.follow(step)
            if "min-replicas-to-write 0" in step.text:
                load.go_on_for_a_while()
                is_paused = False
        load.go_on_for_a_while()
    with Connection(terminal.ports["7379"]) as client:
        assert client.call("MGET", *keys) == [key.encode() for key in keys]
        assert client.call("TTL", keys[0]) > 0
    assert all(keep(Connection(terminal.ports[node])).call("DBSIZE") > 800
               for node in ["7001", "7002"])


def test_the_sidecars_conf_file_runs_and_answers_its_probes(start, redis, tmp_path):
    conf, deployment = yaml.safe_load_all((ROOT / "conf/kubernetes-sidecar.yml").read_text())
    [sidecar] = deployment["spec"]["template"]["spec"]["initContainers"]
    settings = json.loads(re.sub(r"//.*|,(?=\s*})", "", conf["data"]["heatsink.conf"]))
    mounts = [mount["mountPath"] for mount in sidecar["volumeMounts"]]
    assert [sidecar["args"][1], settings["http_password_file"]] == [
        f"{mounts[0]}/heatsink.conf", f"{mounts[1]}/http-password"]
    assert settings.pop("http_listen") == f"0.0.0.0:{sidecar['ports'][0]['containerPort']}"
    (tmp_path / "password").write_text("secret")
    proxy = start(**settings | {"backends": [redis], "http_password_file": f"{tmp_path}/password"})
    assert proxy.call("PING") == "PONG"
    redis.kill()
    for probe in ["startupProbe", "livenessProbe"]:
        assert fetch(proxy, sidecar[probe]["httpGet"]["path"], {"Host": "10.1.2.3"})[0] == 200


class Prometheus(Server):
    def __init__(self, proxy):
        super().__init__()
        (self.folder / "prometheus.yml").write_text(json.dumps({
            "rule_files": [str(ROOT / "conf/prometheus-rules.yml")],
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "scrape_configs": [{"job_name": "heatsink", "static_configs": [
                {"targets": [f"127.0.0.1:{proxy.http_port}"]}]}]}))
        self.command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                        f"--web.listen-address={self.address}"]
        self.start()

    def values(self, expression):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}"
        with suppress(urllib.error.HTTPError), direct.open(url) as response:
            return [series["value"][1] for series in json.load(response)["data"]["result"]
                    if series["value"][1] != "NaN"]


def test_every_query_of_the_dashboard_has_an_answer_in_prometheus(keep, start, redis):
    proxy = start([redis], min_qps=50, quotas=[{"client": "etl", "limit_qps": 100}])
    prometheus = keep(Prometheus(proxy))
    dashboard = json.loads((ROOT / "conf/grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
                for variable in dashboard["templating"]["list"] if variable["type"] == "query"]
    assert len(queries) > 20
    commands = itertools.cycle([("GET", "stock:1"), ("INCR", "views:1")])
    with Steady(named(keep, proxy, "web"), 1000, lambda _: next(commands)):
        for query in queries:
            query = re.sub(r"\$job|\$instance", ".+", query.replace("$__rate_interval", "1m"))
            wait_for(lambda: prometheus.values(query), query, seconds=60)
    proxy.process.terminate()
    wait_for(lambda: prometheus.values('ALERTS{alertname="HeatsinkDown"}'), "the alert")
