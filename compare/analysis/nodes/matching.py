"""Groups the two sides' nodes that do the same work, many to many."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from compare.analysis.nodes.attribution import converts, family, is_subgraph
from compare.records.jobs import ROLES, Role
from compare.records.samples import Node

Place = tuple[Role, int]
Group = dict[Role, list[Node]]


def match(nodes: dict[Role, list[Node]]) -> list[Group]:
    """Group the two sides' nodes, in run order. Every node is in exactly one group."""
    groups = _Groups(nodes)
    groups.join_by_sources()
    groups.join_subgraphs()
    # Nodes that share no source node are paired by these clues, strongest first.
    clues: list[Callable[[Place, Node], Hashable]] = [
        lambda _, node: tuple(node.tensors) and (_kind(node), *node.tensors),
        lambda place, node: (
            any(around := (groups.before(place), groups.after(place))) and (_kind(node), around)
        ),
        lambda place, node: groups.before(place) and (_kind(node), groups.before(place)),
        lambda place, node: groups.after(place) and (_kind(node), groups.after(place)),
        lambda _, node: (_kind(node), node.shape),
        lambda _, node: not node.sources and family(node.op),
    ]
    for clue in clues:
        groups.pair_leftovers(clue)
    groups.join_helpers()
    return groups.all()


def _kind(node: Node) -> str:
    return family(node.op) or node.op


class _Groups:
    """Both sides' nodes, in disjoint sets that each clue joins further."""

    def __init__(self, nodes: dict[Role, list[Node]]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import, and seldom needed

        self.nodes: dict[Place, Node] = {
            (role, position): node for role in ROLES for position, node in enumerate(nodes[role])
        }
        self.sets = DisjointSet(self.nodes)
        self.roles = {place: {place[0]} for place in self.nodes}
        self.first_reader: dict[Place, Place] = {}
        for (role, position), node in self.nodes.items():
            for earlier in node.after:
                self.first_reader.setdefault((role, earlier), (role, position))
        self.first_feeder: dict[Place, Place] = {
            place: (place[0], node.after[0]) for place, node in self.nodes.items() if node.after
        }

    def root(self, place: Place) -> Place:
        return self.sets[place]

    def join(self, a: Place, b: Place) -> None:
        roles = self.roles[self.root(a)] | self.roles[self.root(b)]
        self.sets.merge(a, b)
        self.roles[self.root(a)] = roles

    def is_matched(self, place: Place) -> bool:
        return len(self.roles[self.root(place)]) == 2

    def before(self, place: Place) -> Place | None:
        return self._nearest_matched(place, self.first_feeder)

    def after(self, place: Place) -> Place | None:
        return self._nearest_matched(place, self.first_reader)

    def join_by_sources(self) -> None:
        first: dict[str, Place] = {}
        for place, node in self.nodes.items():
            for source in node.sources:
                self.join(first.setdefault(source, place), place)

    def join_subgraphs(self) -> None:
        """Join the compiled subgraphs. If one side has none, its unmatched nodes join them."""
        places = [place for place, node in self.nodes.items() if is_subgraph(node)]
        if len(roles := {role for role, _ in places}) == 1:
            places += [p for p in self.nodes if p[0] not in roles and not self.is_matched(p)]
        for place in places:
            self.join(places[0], place)

    def pair_leftovers(self, clue: Callable[[Place, Node], Hashable]) -> None:
        alike: dict[Hashable, dict[Role, list[Place]]] = defaultdict(lambda: defaultdict(list))
        for place, node in self.nodes.items():
            if not self.is_matched(place) and (key := clue(place, node)):
                alike[key][place[0]].append(place)
        for sides in alike.values():
            for ref, target in zip(sides["ref"], sides["target"], strict=False):
                if not (self.is_matched(ref) or self.is_matched(target)):
                    self.join(ref, target)

    def join_helpers(self) -> None:
        """Join each node without a source to the node that it feeds, unless it is a conversion."""
        for place, node in self.nodes.items():
            is_helper = not (node.sources or converts(node) or self.is_matched(place))
            if is_helper and (served := self.after(place)):
                self.join(served, place)

    def all(self) -> list[Group]:
        groups: dict[Place, Group] = defaultdict(lambda: {role: [] for role in ROLES})
        for place, node in self.nodes.items():
            groups[self.root(place)][place[0]].append(node)
        return list(groups.values())

    def _nearest_matched(self, place: Place, step: dict[Place, Place]) -> Place | None:
        # limited, since distant nodes are no clue and state edges can form a cycle
        for _ in range(32):
            if place not in step:
                break
            place = step[place]
            if self.is_matched(place):
                return self.root(place)
        return None
