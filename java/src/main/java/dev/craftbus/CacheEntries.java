package dev.craftbus;

import dev.craftbus.CacheEntry.State;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** A cache's entries, and their order of eviction. Everything but {@link #use} needs the loader's lock. */
final class CacheEntries<V> {
    private final Map<String, List<CacheEntry<V>>> byLooseKey = new HashMap<>();
    private final Map<String, CacheEntry<V>> byKey = new ConcurrentHashMap<>();
    private final AtomicLong uses = new AtomicLong();
    private final TreeSet<CacheEntry<V>> evictable = new TreeSet<>(Comparator.comparingLong(entry -> entry.filedUse));

    /** Null if the key has no entry. */
    CacheEntry<V> use(String key, long now) {
        CacheEntry<V> entry = byKey.get(key);
        if (entry == null) return null;
        entry.lastUse = uses.incrementAndGet();
        entry.askedAt = now;
        entry.unaskedRereads = 0;
        return entry;
    }

    CacheEntry<V> findOrAdd(String key) {
        return byKey.computeIfAbsent(key, absent -> {
            var entry = new CacheEntry<V>(key);
            byLooseKey
                    .computeIfAbsent(entry.looseKey, none -> new ArrayList<>(1))
                    .add(entry);
            return entry;
        });
    }

    List<CacheEntry<V>> spelledLike(String key) {
        return byLooseKey.getOrDefault(CacheKeys.loose(key), List.of());
    }

    boolean isEmpty() {
        return byKey.isEmpty();
    }

    List<CacheEntry<V>> all() {
        return List.copyOf(byKey.values());
    }

    /** Call it when an entry's state has changed. One that is pinned or busy is never evicted. */
    void file(CacheEntry<V> entry) {
        evictable.remove(entry);
        if (entry.state == State.DROPPED) drop(entry);
        else if (entry.pins == 0 && !entry.busy()) {
            entry.filedUse = entry.lastUse;
            evictable.add(entry);
        }
    }

    /** The least recently used entry, or null if no more than {@code limit} are evictable. */
    CacheEntry<V> surplus(int limit) {
        if (evictable.size() <= limit) return null;
        // Peeks go on meanwhile, and must not keep this loop going.
        for (int left = evictable.size(); left > 0 && evictable.first().wasUsedSinceFiled(); left--)
            file(evictable.first());
        return evictable.first();
    }

    private void drop(CacheEntry<V> entry) {
        if (!byKey.remove(entry.key, entry)) return;
        List<CacheEntry<V>> alike = byLooseKey.get(entry.looseKey);
        alike.remove(entry);
        if (alike.isEmpty()) byLooseKey.remove(entry.looseKey);
    }
}
