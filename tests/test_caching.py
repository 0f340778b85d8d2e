from cachetools import LRUCache

from altrans.caching import lookup_batch


def test_only_distinct_missing_keys_are_computed_even_if_the_batch_overflows_the_cache():
    cache, calls = LRUCache(2), []

    def compute(keys):
        calls.append(keys)
        return map(str.upper, keys)

    assert lookup_batch(cache, ["a"], compute) == ["A"]
    assert lookup_batch(cache, ["b", "a", "c", "b", "d"], compute) == ["B", "A", "C", "B", "D"]
    assert lookup_batch(cache, ["d", "c"], compute) == ["D", "C"]
    assert calls == [["a"], ["b", "c", "d"]]
