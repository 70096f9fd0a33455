package dev.craftbus;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;

/** What a cache knows of one key. Only the volatile fields are used outside the loader's lock. */
final class CacheEntry<V> {
    static final int MAX_BATCH = 500;

    enum State {
        /** New, or dropped. */
        ABSENT,
        /** A caller is waiting for a load that has not begun. */
        WANTED,
        LOADING,
        /** Its load failed, and a timer will make it due. */
        BACKING_OFF,
        /** Known to be out of date. */
        CHANGED,
        /** May be out of date, through its age, deafness or a failed load. */
        DUE,
        /** No change is known. It waits here for the re-read after a gap. */
        SETTLED
    }

    /** The key's changes and the cache's gaps when a load began. It is current until either moves. */
    record Stamp(long version, long epoch, long nanoTime) {}

    /** {@code expiryNoticed} lets only one of many peeks ask for the re-read. */
    record Held<V>(V value, Stamp stamp, AtomicBoolean expiryNoticed) {}

    final String key;
    final String looseKey;
    volatile long version;
    volatile Held<V> held;
    volatile long lastUse;
    volatile long askedAt;

    /** The re-reads after gaps since then. */
    volatile int unaskedRereads;

    State state = State.ABSENT;

    /** Its place in line. Each move takes a new one, so a timer can tell that it comes too late. */
    long ticket;

    /** Its place among the evictable, which catches up with {@code lastUse} only at an eviction. */
    long filedUse;

    int pins;

    /** Its last pin has gone, so a load that lands is for its callers alone. */
    boolean released;

    int failures;

    /** Halves when a batch with this key fails, so a bad key ends up alone. */
    int batchSize = MAX_BATCH;

    /** Of its latest load. */
    Stamp loadStamp;

    long wantedAt;

    /** For the callers of the running load, and of the one after it. Null if there are none. */
    CompletableFuture<V> thisLoad;

    CompletableFuture<V> nextLoad;

    /** The next retry, or a pinned key's renewal. */
    Future<?> timer;

    CacheEntry(String key) {
        this.key = key;
        looseKey = CacheKeys.loose(key);
    }

    /** Whether a load is running or about to, which keeps the entry from being dropped. */
    boolean busy() {
        return state == State.WANTED || state == State.LOADING;
    }

    void begin(Stamp stamp) {
        loadStamp = stamp;
        thisLoad = nextLoad;
        nextLoad = null;
    }

    CompletableFuture<V> awaitThis() {
        if (thisLoad == null) thisLoad = new CompletableFuture<>();
        return thisLoad;
    }

    CompletableFuture<V> awaitNext() {
        if (nextLoad == null) nextLoad = new CompletableFuture<>();
        return nextLoad;
    }
}
