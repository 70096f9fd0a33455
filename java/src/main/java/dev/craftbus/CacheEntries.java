package dev.craftbus;

import dev.craftbus.CacheEntry.State;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A cache's entries, with their order of loading and of eviction. Everything but {@link #use} needs
 * the loader's lock.
 */
final class CacheEntries<V> {
    private final Map<String, CacheEntry<V>> byKey = new ConcurrentHashMap<>();
    private final AtomicLong counter = new AtomicLong();
    private final TreeSet<CacheEntry<V>> evictable = new TreeSet<>(Comparator.comparingLong(entry -> entry.filedUse));
    private final TreeSet<CacheEntry<V>> wanted = newLine();
    private final Lines pinned = new Lines();
    private final Lines others = new Lines();
    private final int maxEntries;
    private long rereadBefore;

    CacheEntries(int maxEntries) {
        this.maxEntries = maxEntries;
    }

    CacheEntry<V> use(String key) {
        CacheEntry<V> entry = byKey.get(key);
        if (entry != null) entry.lastUse = counter.incrementAndGet();
        return entry;
    }

    CacheEntry<V> useOrAdd(String key) {
        byKey.computeIfAbsent(key, CacheEntry::new);
        return use(key);
    }

    CacheEntry<V> find(String key) {
        return byKey.get(key);
    }

    List<CacheEntry<V>> all() {
        return List.copyOf(byKey.values());
    }

    /** The only way that an entry changes state. It cancels the entry's timer. */
    void move(CacheEntry<V> entry, State state) {
        if (entry.timer != null) entry.timer.cancel(false);
        entry.timer = null;
        // Its pins may have changed since it joined a line.
        for (Lines lines : List.of(pinned, others)) {
            TreeSet<CacheEntry<V>> line = lines.of(entry.state);
            if (line != null) line.remove(entry);
        }
        evictable.remove(entry);
        entry.state = state;
        entry.ticket = counter.incrementAndGet();
        TreeSet<CacheEntry<V>> line = (entry.pins > 0 ? pinned : others).of(state);
        if (line != null) line.add(entry);
        if (state == State.ABSENT) byKey.remove(entry.key, entry);
        else if (entry.pins == 0 && !entry.busy()) fileByUse(entry);
    }

    void evict() {
        // Peeks go on meanwhile, and must not keep this loop going.
        int refilings = evictable.size();
        while (evictable.size() > maxEntries) {
            CacheEntry<V> oldest = evictable.pollFirst();
            if (oldest.filedUse != oldest.lastUse && refilings-- > 0) fileByUse(oldest);
            else move(oldest, State.ABSENT);
        }
    }

    CacheEntry<V> nextWanted() {
        return first(wanted);
    }

    CacheEntry<V> nextInBackground() {
        CacheEntry<V> next = pinned.next();
        return next != null ? next : others.next();
    }

    /** The key most likely to load if the database is up. */
    CacheEntry<V> probe() {
        if (!others.settled.isEmpty()) return others.settled.last();
        return pinned.settled.isEmpty() ? nextInBackground() : pinned.settled.last();
    }

    /** Settled entries stand in the order in which they landed, so this need touch none of them. */
    void rereadBefore(long epoch) {
        rereadBefore = epoch;
    }

    boolean rereading() {
        return pinned.doubted() || others.doubted();
    }

    private void fileByUse(CacheEntry<V> entry) {
        entry.filedUse = entry.lastUse;
        evictable.add(entry);
    }

    private TreeSet<CacheEntry<V>> newLine() {
        return new TreeSet<>(Comparator.comparingLong(entry -> entry.ticket));
    }

    private CacheEntry<V> first(TreeSet<CacheEntry<V>> line) {
        return line.isEmpty() ? null : line.first();
    }

    private final class Lines {
        final TreeSet<CacheEntry<V>> changed = newLine();
        final TreeSet<CacheEntry<V>> settled = newLine();
        final TreeSet<CacheEntry<V>> due = newLine();

        TreeSet<CacheEntry<V>> of(State state) {
            return switch (state) {
                case WANTED -> wanted;
                case CHANGED -> changed;
                case SETTLED -> settled;
                case DUE -> due;
                case ABSENT, LOADING, BACKING_OFF -> null;
            };
        }

        boolean doubted() {
            return !settled.isEmpty() && settled.first().held.stamp().epoch() < rereadBefore;
        }

        CacheEntry<V> next() {
            return first(!changed.isEmpty() ? changed : doubted() ? settled : due);
        }
    }
}
