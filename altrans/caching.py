"""Memoization for functions that compute a batch of values at once."""

from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence


def lookup_batch[Key: Hashable, Value](
    cache: MutableMapping[Key, Value], keys: Sequence[Key], compute: Callable[[list[Key]], Iterable[Value]]
) -> list[Value]:
    """The value of each key. `compute` is called at most once, with the distinct keys that `cache` lacks."""
    values = {key: cache[key] for key in keys if key in cache}
    if missing := [key for key in dict.fromkeys(keys) if key not in values]:
        for key, value in zip(missing, compute(missing), strict=True):
            values[key] = cache[key] = value
    return [values[key] for key in keys]
