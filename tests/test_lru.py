"""The cache that all layers share."""

from convolt.lru import LruCache


def test_it_never_exceeds_its_capacity_and_keeps_the_newest():
    cache = LruCache(10)
    for key in range(200):
        cache.put(key, str(key))
        assert len(cache) <= 10
        assert cache.get(key) == str(key)


def test_an_entry_in_constant_use_stays():
    cache = LruCache(3)
    cache.put("hot", 1)
    for key in range(500):
        cache.put(key, 0)
        assert cache.get("hot") == 1


def test_so_many_entries_stay_whatever_their_size():
    cache = LruCache(10, min_entries=3)
    for key in range(20):
        cache.put(key, 0, size=100)
    assert len(cache) == 3


def test_what_entries_share_is_counted_once():
    cache = LruCache(1000, shared_capacity=10)
    for key in range(50):
        cache.put(key, 0, shared={"weights": 100})
    assert len(cache) == 50
    for key in range(50, 100):
        cache.put(key, 0, shared={key: 100})
    assert sum(cache.get(key) is not None for key in range(50, 100)) <= 2
