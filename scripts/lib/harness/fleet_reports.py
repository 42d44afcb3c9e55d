"""A fleet's reports, as docs/fleet.md describes them, for members that are only simulated."""

import struct
from collections.abc import Sequence


def text(data: bytes) -> bytes:
    return struct.pack("<H", len(data)) + data


def report(member: int, counts: Sequence[tuple[int, int]],
           labels: Sequence[tuple[int, bytes]] = ()) -> bytes:
    return b"".join([
        struct.pack("<BcQ", 1, b"R", member), text(b"member-%d 10.0.0.1:7379" % member),
        struct.pack("<IB", 5000, len(counts)), *(struct.pack("<QI", *count) for count in counts),
        bytes([len(labels)]),
        *(struct.pack("<QI", command, 0) + text(label) * 3 for command, label in labels)])


def counts_in(message: bytes) -> list[tuple[int, ...]]:
    if message[1:2] != b"R":
        return []
    at = 12 + struct.unpack_from("<H", message, 10)[0] + 4
    return list(struct.iter_unpack("<QI", message[at + 1:at + 1 + 12 * message[at]]))
