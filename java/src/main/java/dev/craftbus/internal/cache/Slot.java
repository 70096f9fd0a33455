package dev.craftbus.internal.cache;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;

/** What a cache knows of one key. Only the volatile fields are used outside the lock of {@link Loads}. */
final class Slot<V> {
    private static final int MAX_BATCH = 500;

    enum State {
        /** No load is planned, except by a pinned key's timer or by the re-read after a gap. */
        RESTING,
        /** It waits for a load in the background. */
        DIRTY,
        /** A caller is waiting for a load that has not begun. */
        WANTED,
        LOADING,
        /** Its load failed, and its timer will make it dirty. */
        BACKING_OFF,
        DROPPED
    }

    /** The key's changes and the cache's gaps when a load began. It is current until either moves. */
    record Stamp(long version, long epoch, long nanoTime) {}

    record Held<V>(V value, Stamp stamp, AtomicBoolean expiryNoticed) {
        /** True once, so that only one of many peeks asks for the re-read. */
        boolean noticeExpiry() {
            return !expiryNoticed.getAndSet(true);
        }
    }

    final String key;
    final String looseKey;
    volatile long version;
    volatile Held<V> held;
    volatile long lastUse;
    volatile long askedAt;
    /** The re-reads after gaps since it was last asked for. */
    volatile int unaskedRereads;

    State state = State.RESTING;
    /** Counts its changes of state, so a timer can tell that it comes too late. */
    long moves;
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
    /** The next retry, or a pinned key's renewal. */
    Future<?> timer;
    /** For the callers of the running load, and of the one after it. Null if there are none. */
    private CompletableFuture<V> thisLoad, nextLoad;

    Slot(String key) {
        this.key = key;
        looseKey = Keys.loose(key);
    }

    /** Whether a load is running or about to, which keeps the slot from being dropped. */
    boolean busy() {
        return state == State.WANTED || state == State.LOADING;
    }

    boolean wasUsedSinceFiled() {
        return filedUse != lastUse;
    }

    /** Of its latest load. */
    boolean beganBefore(long epoch) {
        return loadStamp.epoch() < epoch;
    }

    boolean hasExpiredUnasked(long maxAge, long now) {
        return now - loadStamp.nanoTime() >= maxAge && askedAt - loadStamp.nanoTime() < maxAge;
    }

    boolean hasCallersForNext() {
        return nextLoad != null;
    }

    void become(State next) {
        if (timer != null) timer.cancel(false);
        timer = null;
        state = next;
        moves++;
    }

    void begin(Stamp stamp) {
        loadStamp = stamp;
        thisLoad = nextLoad;
        nextLoad = null;
    }

    void land(V value) {
        if (!released) held = new Held<>(value, loadStamp, new AtomicBoolean());
        failures = 0;
        batchSize = MAX_BATCH;
        if (thisLoad != null) thisLoad.complete(value);
    }

    void fail(Throwable error) {
        failures++;
        if (thisLoad != null) thisLoad.completeExceptionally(error);
    }

    /** The callers of the running load get the result of the next. */
    void passCallersOn() {
        CompletableFuture<V> earlier = thisLoad;
        if (earlier == null) return;
        awaitNext().whenComplete((value, error) -> {
            if (error == null) earlier.complete(value);
            else earlier.completeExceptionally(error);
        });
    }

    void failCallers(Throwable error) {
        fail(error);
        if (nextLoad != null) nextLoad.completeExceptionally(error);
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
