package dev.craftbus.internal.cache;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.craftbus.CraftbusException;
import dev.craftbus.Message;
import dev.craftbus.SyncedCache;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.bus.Watcher;
import dev.craftbus.internal.cache.Database.Purpose;
import dev.craftbus.internal.cache.Database.Result;
import dev.craftbus.internal.cache.Slot.Held;
import dev.craftbus.internal.cache.Slot.Stamp;
import dev.craftbus.internal.cache.Slot.State;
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
public final class Loads<V> implements Watcher {
    private static final long MAX_RETRY_MS = 10_000;
    private static final long GATHER_MS = 2;
    /** A key that nobody has asked for through this many re-reads is not worth another. */
    private static final int MAX_UNASKED_REREADS = 3;

    private final CacheOptions<V> options;
    private final LongSupplier clock;
    private final Workers workers;
    private final CacheListeners<V> listeners;
    private final Slots<V> slots = new Slots<>();
    private final Set<Slot<V>> wanted = new LinkedHashSet<>();
    private final DirtyKeys<V> dirty = new DirtyKeys<>();
    private final Database<V> database;
    private final Rereads rereads;
    private final Deafness deafness;
    /** Counts the gaps. */
    private volatile long epoch;
    /** The epoch when the last re-read began. */
    private long rereadEpoch;
    /** The key most likely to load if the database is up. */
    private Slot<V> lastLanded;

    private boolean isPumpDue;
    private volatile boolean closed;

    public Loads(Member member, CacheOptions<V> options, Workers workers, Executor loads, CacheListeners<V> listeners) {
        this.options = options;
        this.workers = workers;
        this.listeners = listeners;
        clock = member.clock();
        database = new Database<>(options, workers, loads, this, this::wake);
        rereads = new Rereads(workers, this::rereadAll);
        deafness = new Deafness(member, options.type(), workers, this::renewPinned);
    }

    /** Takes no lock. Null if nothing is held. */
    public SyncedCache.Entry<V> peek(String key) {
        long now = clock.getAsLong();
        Slot<V> slot = slots.use(key, now);
        Held<V> held = slot == null ? null : slot.held;
        if (held == null) return null;
        Stamp stamp = held.stamp();
        boolean current = isCurrent(slot, stamp);
        long age = now - stamp.nanoTime();
        boolean expired = age >= options.maxAgeNanos() || deafness.distrusts(age, now);
        // Any other cause of staleness has its re-read on the way.
        if (current && expired && held.noticeExpiry()) workers.soon(() -> expire(slot, held));
        return new SyncedCache.Entry<>(held.value(), expired || !current);
    }

    /** The result of a load that begins after every change known now. */
    public synchronized CompletableFuture<V> read(String key) {
        if (closed) return CompletableFuture.failedFuture(closedError());
        Slot<V> slot = slots.findOrAdd(key);
        SyncedCache.Entry<V> held = peek(key);
        if (held != null && !held.stale()) return CompletableFuture.completedFuture(held.value());
        if (slot.state == State.LOADING && isCurrent(slot, slot.loadStamp)) return slot.awaitThis();
        if (!slot.busy()) want(slot);
        return slot.awaitNext();
    }

    public synchronized Runnable pin(String key) {
        requireOpen();
        Slot<V> slot = slots.findOrAdd(key);
        slot.pins++;
        slot.released = false;
        slot.version++;
        deafness.pinned();
        read(key);
        AtomicBoolean released = new AtomicBoolean();
        return () -> {
            if (!released.getAndSet(true)) unpin(slot);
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
        if (!slots.isEmpty()) rereads.request(dirty.hasBacklog());
    }

    public void requireOpen() {
        if (closed) throw closedError();
    }

    public synchronized void close() {
        closed = true;
        for (Slot<V> slot : slots.all()) {
            move(slot, State.DROPPED);
            slot.failCallers(closedError());
        }
    }

    static CraftbusException closedError() {
        return new CraftbusException(CraftbusException.Code.CLOSED, "The cache is closed");
    }

    /** Whether no change or gap is known since the load began. */
    private boolean isCurrent(Slot<V> slot, Stamp stamp) {
        return stamp.version() == slot.version && stamp.epoch() == epoch;
    }

    private synchronized void invalidate(String key) {
        for (Slot<V> slot : slots.spelledLike(key)) {
            slot.version++;
            // In any other state, a load that begins after now is already certain.
            if (slot.state == State.RESTING || slot.state == State.DIRTY) markDirty(slot, true);
        }
    }

    private synchronized void unpin(Slot<V> slot) {
        deafness.released();
        if (--slot.pins > 0) return;
        slot.released = true;
        slot.held = null;
        if (!slot.busy()) move(slot, State.DROPPED);
    }

    private synchronized void expire(Slot<V> slot, Held<V> held) {
        if (slot.state == State.RESTING && slot.held == held) markDirty(slot, false);
    }

    private synchronized void renewPinned() {
        for (Slot<V> slot : slots.all()) if (slot.pins > 0 && slot.state == State.RESTING) markDirty(slot, false);
    }

    private synchronized void rereadAll() {
        rereads.begun();
        rereadEpoch = epoch;
        for (Slot<V> slot : slots.all()) if (slot.state == State.RESTING && slot.beganBefore(rereadEpoch)) reread(slot);
    }

    private void reread(Slot<V> slot) {
        boolean isUnused = slot.unaskedRereads++ >= MAX_UNASKED_REREADS
                || slot.hasExpiredUnasked(options.maxAgeNanos(), clock.getAsLong());
        if (isUnused && slot.pins == 0) move(slot, State.DROPPED);
        else markDirty(slot, false);
    }

    private void wake() {
        if (!isPumpDue) workers.soon(options.batched() ? GATHER_MS : 0, this::pump);
        isPumpDue = true;
    }

    private synchronized void pump() {
        isPumpDue = false;
        for (Slot<V> next; (next = nextWanted()) != null; ) {
            if (database.hasPlaceForCaller()) load(takeBatch(this::nextWanted), Purpose.CALLER);
            else if (Workers.now() - next.wantedAt < options.timeoutMs()) break;
            else fail(List.of(take(next)), database.timeout());
        }
        while (dirty.next() != null && database.hasPlaceInBackground()) {
            if (database.down()) load(List.of(take(probe())), Purpose.PROBE);
            else load(takeBatch(dirty::next), Purpose.BACKGROUND);
        }
    }

    private Slot<V> nextWanted() {
        return wanted.isEmpty() ? null : wanted.iterator().next();
    }

    /** Keys that keep failing must not hold the rest back, so the next in line is only the second choice. */
    private Slot<V> probe() {
        boolean isUsable = lastLanded != null && (lastLanded.state == State.RESTING || lastLanded.state == State.DIRTY);
        return isUsable && lastLanded.failures == 0 ? lastLanded : dirty.next();
    }

    private List<Slot<V>> takeBatch(Supplier<Slot<V>> line) {
        List<Slot<V>> batch = new ArrayList<>();
        int size = options.batched() ? line.get().batchSize : 1;
        do batch.add(take(line.get()));
        while (batch.size() < size && line.get() != null && line.get().batchSize == size);
        return batch;
    }

    private Slot<V> take(Slot<V> slot) {
        move(slot, State.LOADING);
        slot.begin(new Stamp(slot.version, epoch, clock.getAsLong()));
        return slot;
    }

    private void load(List<Slot<V>> batch, Purpose purpose) {
        List<String> keys = batch.stream().map(slot -> slot.key).toList();
        database.read(keys, purpose, result -> finish(batch, result));
    }

    private void finish(List<Slot<V>> batch, Result<V> result) {
        if (closed) return;
        if (result.error() == null) {
            List<V> values = result.values();
            for (int i = 0; i < batch.size(); i++) land(batch.get(i), values.get(i));
        } else {
            if (batch.size() > 1 || !database.down()) batch.forEach(slot -> slot.batchSize = (batch.size() + 1) / 2);
            if (result.divisible() && !database.down()) batch.forEach(this::tryAgain);
            else fail(batch, result.error());
        }
        for (Slot<V> oldest; (oldest = slots.surplus(options.maxEntries())) != null; ) move(oldest, State.DROPPED);
    }

    private void land(Slot<V> slot, V value) {
        Stamp stamp = slot.loadStamp;
        Held<V> previous = slot.held;
        slot.land(value);
        // A listener may peek at once, without the lock, so the value has to be held first.
        if (!slot.released) listeners.loaded(slot.key, value, previous);
        lastLanded = slot;
        if (!release(slot, State.RESTING)) return;
        if (stamp.version() != slot.version) markDirty(slot, true);
        else if (slot.beganBefore(rereadEpoch)) reread(slot);
        else if (slot.pins > 0 && options.maxAgeNanos() != CacheOptions.AGELESS) {
            // Early enough to land in time, and spread so that players who joined together drift apart.
            long age =
                    (long) (options.maxAgeNanos() * ThreadLocalRandom.current().nextDouble(0.7, 0.85));
            dirtyIn(slot, NANOSECONDS.toMillis(age - (clock.getAsLong() - stamp.nanoTime())));
        }
    }

    private void fail(List<Slot<V>> batch, Throwable error) {
        // One wait for all, so that they are retried as a batch.
        long retryMs = Backoff.millis(batch.get(0).failures, MAX_RETRY_MS);
        for (Slot<V> slot : batch) {
            listeners.failed(slot.key, error);
            slot.fail(error);
            if (release(slot, State.BACKING_OFF)) dirtyIn(slot, retryMs);
        }
    }

    /** In a smaller batch, with its callers still waiting. */
    private void tryAgain(Slot<V> slot) {
        slot.passCallersOn();
        if (release(slot, State.RESTING)) markDirty(slot, true);
    }

    /** Ends the slot's load. True if it is kept, and no caller wants another. */
    private boolean release(Slot<V> slot, State ifKept) {
        if (slot.hasCallersForNext()) want(slot);
        else move(slot, slot.pins > 0 || slot.held != null ? ifKept : State.DROPPED);
        return slot.state == ifKept;
    }

    private void want(Slot<V> slot) {
        move(slot, State.WANTED);
        slot.wantedAt = Workers.now();
        wanted.add(slot);
        wake();
    }

    private void markDirty(Slot<V> slot, boolean hasChanged) {
        if (slot.state != State.DIRTY) move(slot, State.DIRTY);
        dirty.add(slot, hasChanged || slot.pins > 0);
        wake();
    }

    private void dirtyIn(Slot<V> slot, long ms) {
        long moves = slot.moves;
        slot.timer = workers.after(ms, () -> {
            synchronized (this) {
                if (slot.moves == moves) markDirty(slot, false);
            }
        });
    }

    /** The only way that a slot changes state. */
    private void move(Slot<V> slot, State state) {
        if (slot.state == State.WANTED) wanted.remove(slot);
        if (slot.state == State.DIRTY) dirty.remove(slot);
        slot.become(state);
        slots.file(slot);
    }
}
