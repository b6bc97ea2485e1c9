from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def pages(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    items = iter(items)
    while page := list(islice(items, size)):
        yield page
