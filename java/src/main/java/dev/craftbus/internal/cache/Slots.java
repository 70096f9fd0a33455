package dev.craftbus.internal.cache;

import dev.craftbus.internal.cache.Slot.State;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** A cache's slots, and their order of eviction. Everything but {@link #use} needs the lock of {@link Loads}. */
final class Slots<V> {
    private final Map<String, List<Slot<V>>> byLooseKey = new HashMap<>();
    private final Map<String, Slot<V>> byKey = new ConcurrentHashMap<>();
    private final AtomicLong uses = new AtomicLong();
    private final TreeSet<Slot<V>> evictable = new TreeSet<>(Comparator.comparingLong(slot -> slot.filedUse));

    /** Null if the key has no slot. */
    Slot<V> use(String key, long now) {
        Slot<V> slot = byKey.get(key);
        if (slot == null) return null;
        slot.lastUse = uses.incrementAndGet();
        slot.askedAt = now;
        slot.unaskedRereads = 0;
        return slot;
    }

    Slot<V> findOrAdd(String key) {
        return byKey.computeIfAbsent(key, absent -> {
            var slot = new Slot<V>(key);
            byLooseKey
                    .computeIfAbsent(slot.looseKey, none -> new ArrayList<>(1))
                    .add(slot);
            return slot;
        });
    }

    List<Slot<V>> spelledLike(String key) {
        return byLooseKey.getOrDefault(Keys.loose(key), List.of());
    }

    boolean isEmpty() {
        return byKey.isEmpty();
    }

    List<Slot<V>> all() {
        return List.copyOf(byKey.values());
    }

    /** Call it when a slot's state has changed. One that is pinned or busy is never evicted. */
    void file(Slot<V> slot) {
        evictable.remove(slot);
        if (slot.state == State.DROPPED) drop(slot);
        else if (slot.pins == 0 && !slot.busy()) {
            slot.filedUse = slot.lastUse;
            evictable.add(slot);
        }
    }

    /** The least recently used slot, or null if no more than {@code limit} are evictable. */
    Slot<V> surplus(int limit) {
        if (evictable.size() <= limit) return null;
        // Peeks go on meanwhile, and must not keep this loop going.
        for (int left = evictable.size(); left > 0 && evictable.first().wasUsedSinceFiled(); left--)
            file(evictable.first());
        return evictable.first();
    }

    private void drop(Slot<V> slot) {
        if (!byKey.remove(slot.key, slot)) return;
        List<Slot<V>> alike = byLooseKey.get(slot.looseKey);
        alike.remove(slot);
        if (alike.isEmpty()) byLooseKey.remove(slot.looseKey);
    }
}
