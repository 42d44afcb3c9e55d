"""The simulation can fail: with any one of these guards taken out, it finds a violation."""

import shutil
import subprocess

import pytest
from helpers import not_sanitized
from servers import BUILD, ROOT

HKC, CACHE = "src/hot/hkc_map.cc", "src/hot/hot_cache.cc"
LEDGER = "include/heatsink/hot/write_ledger.h"

# What each guard is for: its file, its code, and what takes its place.
GUARDS = {
    "a write ends replies": (
        CACHE, "access);\n    hkc_map_.invalidate(key_hash, now);", "access);"),
    "FLUSHALL ends replies": (CACHE, "hkc_map_.invalidate_all(now);", ""),
    "a disowned flight is not stored": (HKC, " && flight.number > command.disowned_through", ""),
    "a disowned flight takes no one": (
        HKC, "    end(command, reply, now);\n  }\n  disown(command);",
        "end(command, reply, now); } if (command.replies[0].flight == nullptr) disown(command);"),
    "a flight from before admission is disowned": (HKC, "disown(command);  // Writes", "//"),
    "no flight races a write": (LEDGER, " && slots_[key_hash % kSlots].precedes(lane)", ""),
    "no flight races FLUSHALL": (LEDGER, "all_keys_.precedes(lane) && ", ""),
    "a private write is in no lane": (LEDGER, "write.via != Via::kPrivate && ", ""),
    "old connections are in no lane": (CACHE, "hkc_map_.ledger().forget_lanes();", ""),
    "no hit behind a newer read": (HKC, " && cached.ticket >= earliest", ""),
    "no join behind a newer read": (HKC, " && cached.flight->ticket >= earliest", ""),
    "a forwarded read ends the reply": (HKC, "end_and_disown(command, now);  // This", "//"),
    "only an eventual reply outlasts a write": (
        "src/hot/policies.cc", "strictest.coherent || other", "strictest.coherent && other"),
    "a stale reply needs a failure": (HKC, "command.backend_is_down && may_serve", "may_serve"),
    "a stale reply ends": (
        HKC, "fresh_until + command.policy.stale,", "fresh_until + Seconds(60),"),
    "an MGET is as strict as its strictest key": (
        CACHE, "policies_.of(key, db).keeps_like(*of_whole)", "true"),
    "a cold key of an MGET is a read": (
        CACHE, "if (!hkc_map_.empty()) hkc_map_.note_forwarded(access, key_hash);", ""),
    "an unwatched flight is not stored": (HKC, "owned && !flight.unwatched", "owned"),
    "a reply ends with its key": (HKC, "latency, flight.keys_expire)", "latency, Time::max())"),
    "a reply expires": (HKC, "expire + latency,", "expire + latency + Seconds(60),"),
}


@pytest.fixture(scope="module")
def other_modules(tmp_path_factory):
    """As machine code, so that link-time optimisation doesn't compile them for each guard."""
    joined = tmp_path_factory.mktemp("guards") / "others.o"
    libraries = [BUILD / f"lib{name}.a"
                 for name in ["report", "config", "net", "command", "resp", "base"]]
    subprocess.run(["g++", "-r", "-flinker-output=nolto-rel", "-o", joined, "-Wl,--whole-archive",
                    BUILD / "tests/libsimulation.a", *libraries], check=True)
    return joined


@not_sanitized
@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_catches_its_absence(tmp_path, other_modules, guard):
    for folder in ["src/hot", "include"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    file, code, replacement = GUARDS[guard]
    source = (tmp_path / file).read_text()
    assert source.count(code) == 1, "the guard has been reworded"
    (tmp_path / file).write_text(source.replace(code, replacement))

    sources = [*(tmp_path / "src/hot").glob("*.cc"), ROOT / "tests/simulation/main.cc"]
    (tmp_path / "hot.cc").write_text("".join(f'#include "{path}"\n' for path in sources))
    subprocess.run(["g++", "-std=c++20", "-w", "-Iinclude", f"-I{ROOT}/tests", "hot.cc",
                    other_modules, "-ljsoncpp", "-lhiredis", "-lgflags", "-lglog", "-levent",
                    "-lssl", "-lcrypto"], cwd=tmp_path, check=True)
    result = subprocess.run([tmp_path / "a.out", "5000"], capture_output=True, text=True)
    assert result.returncode == 1 and result.stdout.startswith("seed "), result.stdout
