package dev.craftbus;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.craftbus.CacheDatabase.Purpose;
import dev.craftbus.CacheDatabase.Result;
import dev.craftbus.CacheEntry.Held;
import dev.craftbus.CacheEntry.Stamp;
import dev.craftbus.CacheEntry.State;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/**
 * Runs a cache's loads, one at a time for each key: those that callers want at once, and the dirty keys as the database
 * allows. Its futures complete under its lock, so a user gets them only through {@link Workers#forUser}.
 */
final class CacheLoader<V> implements Watcher {
    private static final long MAX_RETRY_MS = 10_000;
    private static final long GATHER_MS = 2;
    /** A key that nobody has asked for through this many re-reads is not worth another. */
    private static final int MAX_UNASKED_REREADS = 3;

    private final CacheOptions<V> options;
    private final LongSupplier clock;
    private final Workers workers;
    private final CacheListeners<V> listeners;
    private final CacheEntries<V> entries = new CacheEntries<>();
    private final Set<CacheEntry<V>> wanted = new LinkedHashSet<>();
    private final CacheDirty<V> dirty = new CacheDirty<>();
    private final CacheDatabase<V> database;
    private final CacheRereads rereads;
    private final CacheDeafness deafness;
    /** Counts the gaps. */
    private volatile long epoch;
    /** The epoch when the last re-read began. */
    private long rereadEpoch;
    /** The key most likely to load if the database is up. */
    private CacheEntry<V> lastLanded;

    private boolean isPumpDue;
    private volatile boolean closed;

    CacheLoader(Member member, CacheOptions<V> options, Workers workers, Executor loads, CacheListeners<V> listeners) {
        this.options = options;
        this.workers = workers;
        this.listeners = listeners;
        clock = member.clock();
        database = new CacheDatabase<>(options, workers, loads, this, this::wake);
        rereads = new CacheRereads(workers, this::rereadAll);
        deafness = new CacheDeafness(member, options.type(), workers, this::renewPinned);
    }

    /** Takes no lock. Null if nothing is held. */
    SyncedCache.Entry<V> peek(String key) {
        long now = clock.getAsLong();
        CacheEntry<V> entry = entries.use(key, now);
        Held<V> held = entry == null ? null : entry.held;
        if (held == null) return null;
        Stamp stamp = held.stamp();
        boolean current = isCurrent(entry, stamp);
        long age = now - stamp.nanoTime();
        boolean expired = age >= options.maxAgeNanos() || deafness.distrusts(age, now);
        // Any other cause of staleness has its re-read on the way.
        if (current && expired && held.noticeExpiry()) workers.soon(() -> expire(entry, held));
        return new SyncedCache.Entry<>(held.value(), expired || !current);
    }

    /** The result of a load that begins after every change known now. */
    synchronized CompletableFuture<V> read(String key) {
        if (closed) return CompletableFuture.failedFuture(closedError());
        CacheEntry<V> entry = entries.findOrAdd(key);
        SyncedCache.Entry<V> held = peek(key);
        if (held != null && !held.stale()) return CompletableFuture.completedFuture(held.value());
        if (entry.state == State.LOADING && isCurrent(entry, entry.loadStamp)) return entry.awaitThis();
        if (!entry.busy()) want(entry);
        return entry.awaitNext();
    }

    synchronized Runnable pin(String key) {
        requireOpen();
        CacheEntry<V> entry = entries.findOrAdd(key);
        entry.pins++;
        entry.released = false;
        entry.version++;
        deafness.pinned();
        read(key);
        AtomicBoolean released = new AtomicBoolean();
        return () -> {
            if (!released.getAndSet(true)) unpin(entry);
        };
    }

    @Override
    public void arrived(Message message) {
        if (message.type().equals(options.type())) invalidate(message.payload());
    }

    /** Everything held turns stale now, and is re-read soon. */
    @Override
    public synchronized void doubted(String type) {
        if (!type.isEmpty() && !type.equals(options.type())) return;
        epoch++;
        if (!entries.isEmpty()) rereads.request(dirty.hasBacklog());
    }

    void requireOpen() {
        if (closed) throw closedError();
    }

    synchronized void close() {
        closed = true;
        for (CacheEntry<V> entry : entries.all()) {
            move(entry, State.DROPPED);
            entry.failCallers(closedError());
        }
    }

    static CraftbusException closedError() {
        return new CraftbusException(CraftbusException.Code.CLOSED, "The cache is closed");
    }

    /** Whether no change or gap is known since the load began. */
    private boolean isCurrent(CacheEntry<V> entry, Stamp stamp) {
        return stamp.version() == entry.version && stamp.epoch() == epoch;
    }

    private synchronized void invalidate(String key) {
        for (CacheEntry<V> entry : entries.spelledLike(key)) {
            entry.version++;
            // In any other state, a load that begins after now is already certain.
            if (entry.state == State.RESTING || entry.state == State.DIRTY) markDirty(entry, true);
        }
    }

    private synchronized void unpin(CacheEntry<V> entry) {
        deafness.released();
        if (--entry.pins > 0) return;
        entry.released = true;
        entry.held = null;
        if (!entry.busy()) move(entry, State.DROPPED);
    }

    private synchronized void expire(CacheEntry<V> entry, Held<V> held) {
        if (entry.state == State.RESTING && entry.held == held) markDirty(entry, false);
    }

    private synchronized void renewPinned() {
        for (CacheEntry<V> entry : entries.all())
            if (entry.pins > 0 && entry.state == State.RESTING) markDirty(entry, false);
    }

    private synchronized void rereadAll() {
        rereads.begun();
        rereadEpoch = epoch;
        for (CacheEntry<V> entry : entries.all())
            if (entry.state == State.RESTING && entry.beganBefore(rereadEpoch)) reread(entry);
    }

    private void reread(CacheEntry<V> entry) {
        boolean isUnused = entry.unaskedRereads++ >= MAX_UNASKED_REREADS
                || entry.hasExpiredUnasked(options.maxAgeNanos(), clock.getAsLong());
        if (isUnused && entry.pins == 0) move(entry, State.DROPPED);
        else markDirty(entry, false);
    }

    private void wake() {
        if (!isPumpDue) workers.soon(options.batched() ? GATHER_MS : 0, this::pump);
        isPumpDue = true;
    }

    private synchronized void pump() {
        isPumpDue = false;
        for (CacheEntry<V> next; (next = nextWanted()) != null; ) {
            if (database.hasPlaceForCaller()) load(takeBatch(this::nextWanted), Purpose.CALLER);
            else if (Workers.now() - next.wantedAt < options.timeoutMs()) break;
            else fail(List.of(take(next)), database.timeout());
        }
        while (dirty.next() != null && database.hasPlaceInBackground()) {
            if (database.down()) load(List.of(take(probe())), Purpose.PROBE);
            else load(takeBatch(dirty::next), Purpose.BACKGROUND);
        }
    }

    private CacheEntry<V> nextWanted() {
        return wanted.isEmpty() ? null : wanted.iterator().next();
    }

    /** Keys that keep failing must not hold the rest back, so the next in line is only the second choice. */
    private CacheEntry<V> probe() {
        boolean isUsable = lastLanded != null && (lastLanded.state == State.RESTING || lastLanded.state == State.DIRTY);
        return isUsable && lastLanded.failures == 0 ? lastLanded : dirty.next();
    }

    private List<CacheEntry<V>> takeBatch(Supplier<CacheEntry<V>> line) {
        List<CacheEntry<V>> batch = new ArrayList<>();
        int size = options.batched() ? line.get().batchSize : 1;
        do batch.add(take(line.get()));
        while (batch.size() < size && line.get() != null && line.get().batchSize == size);
        return batch;
    }

    private CacheEntry<V> take(CacheEntry<V> entry) {
        move(entry, State.LOADING);
        entry.begin(new Stamp(entry.version, epoch, clock.getAsLong()));
        return entry;
    }

    private void load(List<CacheEntry<V>> batch, Purpose purpose) {
        List<String> keys = batch.stream().map(entry -> entry.key).toList();
        database.read(keys, purpose, result -> finish(batch, result));
    }

    private void finish(List<CacheEntry<V>> batch, Result<V> result) {
        if (closed) return;
        if (result.error() == null) {
            List<V> values = result.values();
            for (int i = 0; i < batch.size(); i++) land(batch.get(i), values.get(i));
        } else {
            if (batch.size() > 1 || !database.down()) batch.forEach(entry -> entry.batchSize = (batch.size() + 1) / 2);
            if (result.divisible() && !database.down()) batch.forEach(this::tryAgain);
            else fail(batch, result.error());
        }
        for (CacheEntry<V> oldest; (oldest = entries.surplus(options.maxEntries())) != null; )
            move(oldest, State.DROPPED);
    }

    private void land(CacheEntry<V> entry, V value) {
        Stamp stamp = entry.loadStamp;
        if (!entry.released) listeners.loaded(entry.key, value, entry.held);
        entry.land(value);
        lastLanded = entry;
        if (!release(entry, State.RESTING)) return;
        if (stamp.version() != entry.version) markDirty(entry, true);
        else if (entry.beganBefore(rereadEpoch)) reread(entry);
        else if (entry.pins > 0 && options.maxAgeNanos() != CacheOptions.AGELESS) {
            // Early enough to land in time, and spread so that players who joined together drift apart.
            long age =
                    (long) (options.maxAgeNanos() * ThreadLocalRandom.current().nextDouble(0.7, 0.85));
            dirtyIn(entry, NANOSECONDS.toMillis(age - (clock.getAsLong() - stamp.nanoTime())));
        }
    }

    private void fail(List<CacheEntry<V>> batch, Throwable error) {
        // One wait for all, so that they are retried as a batch.
        long retryMs = Backoff.millis(batch.get(0).failures, MAX_RETRY_MS);
        for (CacheEntry<V> entry : batch) {
            listeners.failed(entry.key, error);
            entry.fail(error);
            if (release(entry, State.BACKING_OFF)) dirtyIn(entry, retryMs);
        }
    }

    /** In a smaller batch, with its callers still waiting. */
    private void tryAgain(CacheEntry<V> entry) {
        entry.passCallersOn();
        if (release(entry, State.RESTING)) markDirty(entry, true);
    }

    /** Ends the entry's load. True if it is kept, and no caller wants another. */
    private boolean release(CacheEntry<V> entry, State ifKept) {
        if (entry.hasCallersForNext()) want(entry);
        else move(entry, entry.pins > 0 || entry.held != null ? ifKept : State.DROPPED);
        return entry.state == ifKept;
    }

    private void want(CacheEntry<V> entry) {
        move(entry, State.WANTED);
        entry.wantedAt = Workers.now();
        wanted.add(entry);
        wake();
    }

    private void markDirty(CacheEntry<V> entry, boolean hasChanged) {
        if (entry.state != State.DIRTY) move(entry, State.DIRTY);
        dirty.add(entry, hasChanged || entry.pins > 0);
        wake();
    }

    private void dirtyIn(CacheEntry<V> entry, long ms) {
        long moves = entry.moves;
        entry.timer = workers.after(ms, () -> {
            synchronized (this) {
                if (entry.moves == moves) markDirty(entry, false);
            }
        });
    }

    /** The only way that an entry changes state. */
    private void move(CacheEntry<V> entry, State state) {
        if (entry.state == State.WANTED) wanted.remove(entry);
        if (entry.state == State.DIRTY) dirty.remove(entry);
        entry.become(state);
        entries.file(entry);
    }
}
