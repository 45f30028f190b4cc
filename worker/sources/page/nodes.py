"""Walk and search a parsed page in linear time. Compare nodes by `mem_id`, since `==` serialises both."""

from collections.abc import Callable, Iterator

from selectolax.lexbor import LexborNode


def select_once(root: LexborNode, selector: str) -> list[LexborNode]:
    """Return each matching element once. `css` repeats one that matches several selectors of a list."""
    return list({node.mem_id: node for node in root.css(selector)}.values())


def has_text(node: LexborNode) -> bool:
    return node.is_text_node and bool((node.text_content or "").strip())


def self_and_ancestors(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and not node.is_document_node:
        yield node
        node = node.parent


def ancestor_finder(matches: Callable[[LexborNode], object]) -> Callable[[LexborNode], LexborNode | None]:
    """Return a function that finds a node's closest matching ancestor. It visits each element once over all calls."""
    cache: dict[int, LexborNode | None] = {}

    def search(start: LexborNode) -> LexborNode | None:
        visited = []
        node = start.parent
        while node is not None and node.mem_id not in cache and not matches(node):
            visited.append(node.mem_id)
            node = node.parent
        ancestor = node if node is None else cache.get(node.mem_id, node)
        cache.update(dict.fromkeys(visited, ancestor))
        return ancestor

    return search
