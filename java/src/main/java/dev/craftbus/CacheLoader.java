package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.CacheDatabase.Purpose;
import dev.craftbus.CacheDatabase.Result;
import dev.craftbus.CacheEntry.Held;
import dev.craftbus.CacheEntry.Stamp;
import dev.craftbus.CacheEntry.State;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;

/**
 * Runs a cache's loads, one at a time for each key. Its futures complete under its lock, so a user
 * gets them only through {@link CacheAnswer}.
 */
final class CacheLoader<V> {
    private static final long MAX_RETRY_MS = 10_000;
    private static final long GATHER_NANOS = MILLISECONDS.toNanos(2);

    private final CacheOptions<V> options;
    private final CacheThreads threads;
    private final CacheListeners<V> listeners;
    private final CacheEntries<V> entries;
    private final CacheDatabase<V> database;
    private final CacheThreads.Alarm pump;
    private final CacheTrust trust;
    private volatile boolean closed;

    CacheLoader(CacheOptions<V> options, CacheThreads threads, CacheListeners<V> listeners) {
        this.options = options;
        this.threads = threads;
        this.listeners = listeners;
        entries = new CacheEntries<>(options);
        database = new CacheDatabase<>(options, threads, this, this::wake);
        trust = new CacheTrust(options, entries, threads, this, this::wake);
        pump = threads.new Alarm(this, this::pump);
    }

    /** Takes no lock. Null if nothing is held. */
    SyncedCache.Entry<V> peek(String key) {
        long now = options.now();
        CacheEntry<V> entry = entries.use(key, now);
        Held<V> held = entry == null ? null : entry.held;
        if (held == null) return null;
        boolean current = trust.isCurrent(entry, held.stamp());
        boolean expired = trust.isTooOld(held.stamp(), now);
        // Any other cause of staleness has its re-read on the way.
        if (current && expired && !held.expiryNoticed().getAndSet(true)) threads.after(0, () -> expire(entry, held));
        return new SyncedCache.Entry<>(held.value(), expired || !current);
    }

    /** The result of a load that begins after every change known now. */
    synchronized CompletableFuture<V> read(String key) {
        if (closed) return CompletableFuture.failedFuture(closedError());
        CacheEntry<V> entry = entries.findOrAdd(key);
        SyncedCache.Entry<V> held = peek(key);
        if (held != null && !held.stale()) return CompletableFuture.completedFuture(held.value());
        if (entry.state == State.LOADING && trust.isCurrent(entry, entry.loadStamp)) return entry.awaitThis();
        if (!entry.busy()) want(entry);
        return entry.awaitNext();
    }

    synchronized void invalidate(String key) {
        for (CacheEntry<V> entry : entries.spelledLike(key)) {
            entry.version++;
            // In any other state, a load that begins after now is already certain.
            if (entry.state == State.SETTLED || entry.state == State.DUE) queue(entry, State.CHANGED);
        }
    }

    synchronized void doubtAll() {
        trust.gap();
    }

    synchronized Runnable pin(String key) {
        requireOpen();
        CacheEntry<V> entry = entries.findOrAdd(key);
        entry.pins++;
        entry.released = false;
        entries.pins++;
        trust.watchPins();
        entry.version++;
        read(key);
        AtomicBoolean released = new AtomicBoolean();
        return () -> {
            if (!released.getAndSet(true)) unpin(entry);
        };
    }

    void requireOpen() {
        if (closed) throw closedError();
    }

    synchronized void close() {
        closed = true;
        for (CacheEntry<V> entry : entries.all()) {
            entries.move(entry, State.ABSENT);
            if (entry.thisLoad != null) entry.thisLoad.completeExceptionally(closedError());
            if (entry.nextLoad != null) entry.nextLoad.completeExceptionally(closedError());
        }
    }

    static CraftbusException closedError() {
        return new CraftbusException(CraftbusException.Code.CLOSED, "The cache is closed");
    }

    private synchronized void unpin(CacheEntry<V> entry) {
        entries.pins--;
        if (--entry.pins > 0) return;
        entry.released = true;
        entry.held = null;
        if (!entry.busy()) entries.move(entry, State.ABSENT);
    }

    private synchronized void expire(CacheEntry<V> entry, Held<V> held) {
        if (entry.state == State.SETTLED && entry.held == held) queue(entry, State.DUE);
    }

    private void wake() {
        pump.setNoLaterThan(options.batched() ? GATHER_NANOS : 0);
        pump.countPending();
    }

    private void pump() {
        for (CacheEntry<V> next; (next = entries.nextWanted()) != null; ) {
            if (database.hasPlaceForCaller()) load(takeBatch(entries::nextWanted), Purpose.CALLER);
            else if (System.nanoTime() - next.wantedAt < options.timeoutNanos()) break;
            else fail(List.of(take(next)), database.timeout());
        }
        long now = options.now();
        while (entries.nextInBackground(now) != null) {
            long wait = database.backgroundWait();
            if (wait > 0) {
                if (wait != CacheDatabase.NEVER) pump.setNoLaterThan(wait);
                break;
            }
            if (database.down()) load(List.of(take(entries.probe(now))), Purpose.PROBE);
            else load(takeBatch(() -> entries.nextInBackground(now)), Purpose.BACKGROUND);
        }
    }

    private List<CacheEntry<V>> takeBatch(Supplier<CacheEntry<V>> line) {
        List<CacheEntry<V>> batch = new ArrayList<>();
        int size = options.batched() ? line.get().batchSize : 1;
        do batch.add(take(line.get()));
        while (batch.size() < size && line.get() != null && line.get().batchSize == size);
        return batch;
    }

    private CacheEntry<V> take(CacheEntry<V> entry) {
        entries.move(entry, State.LOADING);
        entry.begin(trust.stamp(entry));
        return entry;
    }

    private void load(List<CacheEntry<V>> batch, Purpose purpose) {
        List<String> keys = batch.stream().map(entry -> entry.key).toList();
        database.read(keys, purpose, result -> finish(batch, result));
    }

    private void finish(List<CacheEntry<V>> batch, Result<V> result) {
        if (closed) return;
        if (result.error() == null) {
            for (int i = 0; i < batch.size(); i++)
                land(batch.get(i), result.values().get(i));
        } else {
            if (batch.size() > 1 || !database.down()) batch.forEach(entry -> entry.batchSize = (batch.size() + 1) / 2);
            if (result.divisible() && !database.down()) batch.forEach(this::tryAgain);
            else fail(batch, result.error());
        }
        entries.evict();
    }

    private void land(CacheEntry<V> entry, V value) {
        Stamp stamp = entry.loadStamp;
        if (!entry.released) {
            Held<V> previous = entry.held;
            entry.held = new Held<>(value, stamp, new AtomicBoolean());
            listeners.loaded(entry.key, value, previous);
        }
        entry.failures = 0;
        entry.batchSize = CacheEntry.MAX_BATCH;
        if (entry.thisLoad != null) entry.thisLoad.complete(value);
        release(entry, stamp.version() == entry.version ? State.SETTLED : State.CHANGED);
        if (entry.state != State.SETTLED || entry.pins == 0) return;
        // Early enough to land in time, and spread so that players who joined together drift apart.
        double share = ThreadLocalRandom.current().nextDouble(0.7, 0.85);
        if (options.maxAgeNanos() != CacheOptions.AGELESS)
            dueIn(entry, (long) (options.maxAgeNanos() * share) - (options.now() - stamp.nanoTime()));
    }

    private void fail(List<CacheEntry<V>> batch, Throwable error) {
        // One wait for all, so that they are retried as a batch.
        long retry = MILLISECONDS.toNanos(Backoff.millis(batch.get(0).failures, MAX_RETRY_MS));
        for (CacheEntry<V> entry : batch) {
            entry.failures++;
            listeners.failed(entry.key, error);
            if (entry.thisLoad != null) entry.thisLoad.completeExceptionally(error);
            release(entry, State.BACKING_OFF);
            if (entry.state == State.BACKING_OFF) dueIn(entry, retry);
        }
    }

    /** In a smaller batch, with its callers still waiting. */
    private void tryAgain(CacheEntry<V> entry) {
        if (entry.thisLoad != null) CacheAnswer.forward(entry.awaitNext(), entry.thisLoad);
        release(entry, State.CHANGED);
    }

    private void release(CacheEntry<V> entry, State ifKept) {
        entry.thisLoad = null;
        if (entry.nextLoad != null) want(entry);
        else entries.move(entry, entry.pins > 0 || entry.held != null ? ifKept : State.ABSENT);
    }

    private void want(CacheEntry<V> entry) {
        entry.wantedAt = System.nanoTime();
        queue(entry, State.WANTED);
    }

    private void queue(CacheEntry<V> entry, State state) {
        entries.move(entry, state);
        wake();
    }

    private void dueIn(CacheEntry<V> entry, long nanos) {
        long ticket = entry.ticket;
        entry.timer = threads.after(nanos, () -> fallDue(entry, ticket));
    }

    private synchronized void fallDue(CacheEntry<V> entry, long ticket) {
        if (entry.ticket == ticket) queue(entry, State.DUE);
    }
}
