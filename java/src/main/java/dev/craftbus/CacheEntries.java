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

/**
 * A cache's entries, with their order of loading and of eviction. Everything but {@link #use} needs
 * the loader's lock.
 */
final class CacheEntries<V> {
    /** A key that nobody has asked for through this many re-reads is not worth another. */
    private static final int MAX_UNASKED_REREADS = 3;

    private final Map<String, List<CacheEntry<V>>> byLooseKey = new HashMap<>();
    private final Map<String, CacheEntry<V>> byKey = new ConcurrentHashMap<>();
    private final AtomicLong counter = new AtomicLong();
    private final TreeSet<CacheEntry<V>> evictable = new TreeSet<>(Comparator.comparingLong(entry -> entry.filedUse));
    private final TreeSet<CacheEntry<V>> wanted = newLine();
    private final Lines pinned = new Lines();
    private final Lines others = new Lines();
    private final CacheOptions<V> options;
    private long rereadBefore;

    /** Of all keys together. */
    int pins;

    CacheEntries(CacheOptions<V> options) {
        this.options = options;
    }

    CacheEntry<V> use(String key, long now) {
        CacheEntry<V> entry = byKey.get(key);
        if (entry == null) return null;
        entry.lastUse = counter.incrementAndGet();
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
        if (state == State.LOADING && isDoubted(entry)) entry.unaskedRereads++;
        entry.state = state;
        entry.ticket = counter.incrementAndGet();
        TreeSet<CacheEntry<V>> line = (entry.pins > 0 ? pinned : others).of(state);
        if (line != null) line.add(entry);
        if (state == State.ABSENT) drop(entry);
        else if (entry.pins == 0 && !entry.busy()) fileByUse(entry);
    }

    void evict() {
        // Peeks go on meanwhile, and must not keep this loop going.
        int refilings = evictable.size();
        while (evictable.size() > options.maxEntries()) {
            CacheEntry<V> oldest = evictable.pollFirst();
            if (oldest.filedUse != oldest.lastUse && refilings-- > 0) fileByUse(oldest);
            else move(oldest, State.ABSENT);
        }
    }

    CacheEntry<V> nextWanted() {
        return first(wanted);
    }

    /** It drops the keys whose turn has come after a gap, and that nobody uses. */
    CacheEntry<V> nextInBackground(long now) {
        CacheEntry<V> next = pinned.next();
        if (next != null) return next;
        while ((next = others.next()) != null && isDoubted(next) && isUnused(next, now)) move(next, State.ABSENT);
        return next;
    }

    /** The key most likely to load if the database is up. */
    CacheEntry<V> probe(long now) {
        if (!others.settled.isEmpty()) return others.settled.last();
        return pinned.settled.isEmpty() ? nextInBackground(now) : pinned.settled.last();
    }

    /** False if that is no news. Settled entries stand in the order of their epochs, so it touches none of them. */
    boolean rereadBefore(long epoch) {
        boolean isNews = epoch > rereadBefore;
        rereadBefore = epoch;
        return isNews;
    }

    void renewPinned() {
        while (!pinned.settled.isEmpty()) move(pinned.settled.first(), State.DUE);
    }

    boolean rereading() {
        return pinned.doubted() || others.doubted();
    }

    private boolean isDoubted(CacheEntry<V> entry) {
        return entry.state == State.SETTLED && entry.loadStamp.epoch() < rereadBefore;
    }

    private boolean isUnused(CacheEntry<V> entry, long now) {
        long loadedAt = entry.loadStamp.nanoTime();
        return entry.unaskedRereads >= MAX_UNASKED_REREADS
                || (now - loadedAt >= options.maxAgeNanos() && entry.askedAt - loadedAt < options.maxAgeNanos());
    }

    private void drop(CacheEntry<V> entry) {
        if (!byKey.remove(entry.key, entry)) return;
        List<CacheEntry<V>> alike = byLooseKey.get(entry.looseKey);
        alike.remove(entry);
        if (alike.isEmpty()) byLooseKey.remove(entry.looseKey);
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
        final TreeSet<CacheEntry<V>> settled =
                new TreeSet<>(Comparator.<CacheEntry<V>>comparingLong(entry -> entry.loadStamp.epoch())
                        .thenComparingLong(entry -> entry.ticket));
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
            return !settled.isEmpty() && isDoubted(settled.first());
        }

        CacheEntry<V> next() {
            return first(!changed.isEmpty() ? changed : doubted() ? settled : due);
        }
    }
}
