package dev.craftbus;

import java.util.LinkedHashSet;
import java.util.Set;

/** The keys that wait for a load in the background. Those that are pinned, or known to have changed, go first. */
final class CacheDirty<V> {
    private final Set<CacheEntry<V>> urgent = new LinkedHashSet<>();
    private final Set<CacheEntry<V>> others = new LinkedHashSet<>();

    void add(CacheEntry<V> entry, boolean isUrgent) {
        if (isUrgent) {
            others.remove(entry);
            urgent.add(entry);
        } else if (!urgent.contains(entry)) others.add(entry);
    }

    void remove(CacheEntry<V> entry) {
        if (!urgent.remove(entry)) others.remove(entry);
    }

    /** Whether keys that are not urgent are waiting, as they do in the re-read after a gap. */
    boolean hasBacklog() {
        return !others.isEmpty();
    }

    /** Null if there is none. */
    CacheEntry<V> next() {
        Set<CacheEntry<V>> line = urgent.isEmpty() ? others : urgent;
        return line.isEmpty() ? null : line.iterator().next();
    }
}
