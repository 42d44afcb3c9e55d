from contextlib import ExitStack, contextmanager

import pytest
from harness.servers import Heatsink, Redis, wait_for
from helpers import wait_arrived
from users import Estate


@pytest.fixture
def keep():
    """Takes a server or a connection, and ends it with the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def redis(keep):
    return keep(Redis("--enable-debug-command", "yes"))


@pytest.fixture
def shards(keep):
    return [keep(Redis()) for _ in range(3)]


@pytest.fixture
def start(keep):
    """Starts a heatsink, which must end the test by exiting cleanly."""
    started = []

    def start_heatsink(backends, **settings):
        started.append(keep(Heatsink(backends, **settings)))
        # Such a test is about caching.
        if "min_qps" in settings and "http_password" not in settings:
            wait_arrived(started[-1])
        return started[-1]

    yield start_heatsink
    for proxy in started:
        proxy.process.terminate()
        wait_for(lambda: proxy.process.poll() is not None, "heatsink to exit")
        assert proxy.process.returncode == 0, proxy.log()


@pytest.fixture
def begin(keep, start):
    """Starts backends that have users, and a heatsink that lets those log in."""
    def start_estate(mode="one", **settings):
        estate = Estate(keep, mode)
        return estate, start(estate.backends, **estate.settings | settings)
    return start_estate


class SlowToLoad(Redis):
    def __init__(self):
        super().__init__("--enable-debug-command", "yes", "--key-load-delay", "20000",
                         "--loading-process-events-interval-bytes", "1024",
                         "--rdbcompression", "no")

    @contextmanager
    def loading(self):
        """It says LOADING meanwhile, and keeps its connections."""
        self.call("DEBUG", "POPULATE", 5000, "filler", 1000)
        with self.connect() as reloader:
            reloader.send("DEBUG", "RELOAD")
            wait_for(lambda: self.call("PING").startswith("LOADING"))
            yield
            self.call("CONFIG", "SET", "key-load-delay", 0)
            assert reloader.read() == "OK"


@pytest.fixture
def slow_to_load(keep):
    return keep(SlowToLoad())


@pytest.fixture(scope="module")
def browser():
    from browser import open_browser  # Selenium is slow to load, and few suites need it.
    with open_browser() as driver:
        yield driver


@pytest.fixture
def page(browser):
    from browser import Page
    opened = Page(browser)
    opened.lay_out(1280, "light")
    yield opened
    browser.get("about:blank")
    assert not [line for line in browser.get_log("browser") if line["source"] == "javascript"]
