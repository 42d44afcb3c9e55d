"""An address in front of real servers, as a virtual IP or a managed endpoint is."""
import socket
import threading
from contextlib import suppress

from harness.resp import encode


class Relay:
    """Passes each new connection to the server that `choose()` returns.

    `edit(data)` may rewrite what a client sends. `hold(link)` is called before a server's bytes
    are passed back, and may wait; `link.sent` is all that its client has sent.
    """

    class Link:
        def __init__(self, client, server):
            self.client, self.server, self.sent = client, server, b""

    def __init__(self, choose, edit=lambda data: data, hold=lambda link: None):
        self.choose, self.edit, self.hold = choose, edit, hold
        self.links = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for link in self.links:
            self.cut(link)

    def cut(self, link):
        for end in (link.client, link.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept(self):
        with suppress(OSError):
            while True:
                link = self.Link(self.listener.accept()[0],
                                 socket.create_connection(("127.0.0.1", self.choose().port)))
                self.links.append(link)
                for end in (link.client, link.server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for carry in (self.carry_requests, self.carry_replies):
                    threading.Thread(target=carry, args=(link,), daemon=True).start()

    def carry_requests(self, link):
        with suppress(OSError):
            while data := link.client.recv(65536):
                link.sent += data
                link.server.sendall(self.edit(data))
        with suppress(OSError):
            link.server.shutdown(socket.SHUT_WR)

    def carry_replies(self, link):
        with suppress(OSError):
            while data := link.server.recv(65536):
                self.hold(link)
                link.client.sendall(data)
        self.cut(link)


def untracked(server):
    """The server, except that it tracks no key, so that its invalidations can rescue no reply."""
    return Relay(lambda: server,
                 edit=lambda data: data.replace(encode("CLIENT", "CACHING", "YES"), encode("PING")))
