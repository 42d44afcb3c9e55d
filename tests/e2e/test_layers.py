"""The parts of the source depend on each other in one direction only."""
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def dependencies(part_of):
    graph = {}
    for top in (ROOT / "src", ROOT / "include/heatsink"):
        for path in [*top.rglob("*.cc"), *top.rglob("*.h")]:
            own = part_of(path.relative_to(top))
            used = re.findall(r'#include "heatsink/(.*)"', path.read_text())
            graph.setdefault(own, set()).update({part_of(Path(name)) for name in used} - {own})
    return graph


def test_no_folder_includes_one_that_includes_it():
    def folder(path):
        # Beside a module's folders stand what they all use, and what puts them together.
        is_loose = len(path.parts) == 2 and path.parts[0] in ("backend", "routing", "proxy")
        return str(path.with_suffix("") if is_loose else path.parent)

    order = list(graphlib.TopologicalSorter(dependencies(folder)).static_order())
    assert order.index("proxy/data") < order.index("proxy/client") < order.index("proxy/commands")


def test_the_proxy_module_knows_nothing_of_clusters():
    graph = dependencies(lambda path: str(path.parent))
    assert {part for part, used in graph.items() if "routing/cluster" in used} == {"routing",
                                                                                   "forecast"}
