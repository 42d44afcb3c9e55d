"""Reads the manual's examples, and runs them as a reader would. test_docs.py has the rules."""

import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import time
from collections import namedtuple
from contextlib import suppress

from harness.servers import BUILD, ROOT, Redis, reserve_port, wait_for

SHIPPED_CONF = (ROOT / "conf/heatsink.conf").read_text()
NOT_RUN = {
    r"scripts/install-packages|cmake ": "it builds the program that this test is given",
    r"scripts/test|build/tests/": "it runs tests, perhaps this one",
    r"scripts/(bench|demo|fuzz|lint|soak)": "it makes a build of its own, and takes minutes",
    r"scripts/make-deb": "test_package.py builds the package",
    r"sudo|systemctl": "it changes the machine; test_package.py covers the package and its units",
}

# The manual's addresses, and those of a conf file that leaves them out. Free ports replace them.
REDIS_PORTS = ["6379", "6380"]
FREE_PORTS = ["7379", "7380", "7381", "7382", "7001", "7002"]
DEFAULTS = {"listen": "127.0.0.1:7379", "http_listen": "127.0.0.1:7380",
            "backends": ["127.0.0.1:6379"]}

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
IN_BACKGROUND = re.compile(r" &(?= |$)")
Block = namedtuple("Block", "language text")
Command = namedtuple("Command", "line shown")  # `shown` is None in an `sh` block.


def blocks_of(page):
    return [Block(language, textwrap.dedent(text))
            for _, language, text in FENCE.findall((ROOT / page).read_text())]


def prose_of(page):
    return FENCE.sub("", (ROOT / page).read_text())


def commands_in(block):
    text = block.text.replace("\\\n", "")
    if block.language == "sh":
        found = [(line, None) for line in text.splitlines() if line and not line.startswith("#")]
    elif block.language == "console":
        found = [step.split("\n", 1) for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    else:
        found = []
    return [Command(re.sub(r" +# .*", "", line), shown) for line, shown in found]


def is_excused(command):
    return any(re.match(rf"(\w+=\S+ )*({start})", command.line) for start in NOT_RUN)


def commands_to_run(block):
    return [command for command in commands_in(block) if not is_excused(command)]


class Terminal:
    """A reader's shell, in a folder that looks like the source's, with Redis running."""

    def __init__(self, folder, keep):
        self.folder = folder
        self.ports = {port: keep(Redis()).port for port in REDIS_PORTS}
        self.ports |= {port: keep(reserve_port()).getsockname()[1] for port in FREE_PORTS}
        self.keep = keep
        self.count = 0
        (folder / "build").mkdir()
        (folder / "build/heatsink").symlink_to((BUILD / "heatsink").resolve())
        shutil.copytree(ROOT / "conf", folder / "conf")
        self.save("conf/heatsink.conf", SHIPPED_CONF)
        self.save("defaults.conf", "{}")
        environment = {"PATH": f"{folder}/build:{os.environ['PATH']}", "no_proxy": "*"}
        self.shell = subprocess.Popen(["bash", "-o", "pipefail"], stdin=subprocess.PIPE, text=True,
                                      cwd=folder, env=os.environ | environment,
                                      start_new_session=True)
        # It prints as it does to a terminal.
        self.type('redis-cli() { command redis-cli --no-raw "$@"; }')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    def type(self, line):
        print(line, file=self.shell.stdin, flush=True)

    def localized(self, text):
        text = text.replace("0.0.0.0:", "127.0.0.1:").replace("-n 1000000", "-n 100000")
        return re.sub(r"(?:(?<=127\.0\.0\.1:)|(?<=-p )|(?<=--port )|(?<==:))\d+",
                      lambda port: str(self.ports.get(port[0], port[0])), text)

    def save(self, name, text):
        if name.endswith(".conf"):
            missing = "".join(f'"{key}": {json.dumps(value)}, ' for key, value in DEFAULTS.items()
                              if f'"{key}":' not in text)
            text = re.sub(r"^\{", lambda _: "{" + missing, text, count=1, flags=re.MULTILINE)
        (self.folder / name).write_text(self.localized(text))

    def require_own_servers(self, line):
        """An example must not reach, or take the port of, anything else on this machine."""
        if IN_BACKGROUND.search(line) and not line.startswith("redis-server"):
            conf = self.folder / re.search(r"--conf (\S+)", line)[1]
            conf.write_text(self.localized(conf.read_text()))  # A command may have written it.
            settings = re.sub(r"//.*", "", conf.read_text())
            line += re.sub(r'"listen":.*', "", settings) if "--listen=" in line else settings
        elif not re.search(r"\b(redis-cli|redis-benchmark|redis-server|curl) ", line):
            return
        named = re.findall(r"(?:([\w.]+):|-p |--port )(\d{4,5})\b", line)
        assert named and all(host in ("", "127.0.0.1") and int(port) in self.ports.values()
                             for host, port in named), f"{line} names an address that isn't ours"

    def run(self, line):
        """Returns the exit status and the output. A heatsink that it starts is ready by then."""
        self.count += 1
        output, status, log = (self.folder / f"{self.count}.{name}"
                               for name in ("output", "status", "log"))
        line = self.localized(line)
        starts_redis = line.startswith("redis-server")
        starts_heatsink = IN_BACKGROUND.search(line) and not starts_redis
        if starts_heatsink and "--conf" not in line:
            line = IN_BACKGROUND.sub(" --conf defaults.conf &", line)
        self.require_own_servers(line)
        log.touch()
        if starts_redis:
            bus_port = self.keep(reserve_port()).getsockname()[1]
            line = IN_BACKGROUND.sub(
                f" --bind 127.0.0.1 --cluster-port {bus_port} >{log.name} &", line)
        line = IN_BACKGROUND.sub(f" 2>{log.name} &", line)
        self.type(f"{{ {line}\n}} </dev/null >{output.name} 2>&1; echo $? >{status.name}")
        wait_for(lambda: status.exists() and status.read_text(), line, seconds=60)
        if starts_redis:
            wait_for(lambda: "Ready to accept" in log.read_text(), line)
        if starts_heatsink:
            wait_for(lambda: re.search("is ready|^heatsink: ", log.read_text()), line)
            assert "is ready" in log.read_text()
        return int(status.read_text()), output.read_text()

    def first_surprise(self, commands):
        for line, shown in commands:
            status, output = self.run(line)
            if shown is None:
                is_right = status == 0
            else:
                pattern = re.escape(self.localized(shown)).replace(r"\.\.\.", ".*")
                pattern = re.sub(r"(?m)^\.\*\\\n", r"(?s:.*)", pattern)
                pattern = re.sub(r"calls=\d{3,}", r"calls=\\d+", pattern)
                # A command that is shown to print nothing has no other way to show a failure.
                is_right = re.fullmatch(pattern, output) and (shown or status == 0)
            if not is_right:
                return f"$ {line}\nexited with {status}, and printed:\n{output}"
        return None

    def follow(self, block):
        if name := re.match(r"(?://|#) (\w+\.\w+)\n", block.text):
            self.save(name[1], block.text)
        commands = commands_to_run(block)
        # The HTTP routes lag behind the traffic, so a block that reads one is tried for a while.
        may_repeat = any("curl " in command.line for command in commands)
        deadline = time.monotonic() + (30 if may_repeat else 0)
        while surprise := self.first_surprise(commands):
            assert time.monotonic() < deadline, surprise
            time.sleep(0.2)
