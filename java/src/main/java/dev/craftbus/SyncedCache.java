package dev.craftbus;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.GivenExecutor;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.cache.Announcer;
import dev.craftbus.internal.cache.CacheListeners;
import dev.craftbus.internal.cache.CacheOptions;
import dev.craftbus.internal.cache.Loads;
import dev.craftbus.internal.cache.Saves;
import dev.craftbus.internal.wire.Reserved;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * A read-through cache that re-reads when any member changes a key, or a message may have been
 * lost. It is safe from any thread, and only {@link #close} waits.
 *
 * <p>Loads, saves and listeners run on the cache's {@linkplain Builder#executor executor}, and the
 * listeners in order. A future's callbacks run on other threads of the cache, unless it is already complete.
 *
 * @param <V> the value of a key, where null stands for no row
 */
public final class SyncedCache<V> implements AutoCloseable {
    /** Even at three bytes a character, a message with such a key fits. */
    private static final int MAX_KEY_LENGTH = 4096;

    /** Also bounds the queues of saves and of callbacks, which hold at most one job for each. */
    private static final int MAX_UNANSWERED = 100_000;

    private static final long CLOSE_PATIENCE_MS = 30_000;
    /** For loads and listeners to return, before they are interrupted. */
    private static final long RETURN_MS = 1000;

    /** A held value, null for no row. If it is stale, a newer one may exist and is being fetched. */
    public record Entry<V>(V value, boolean stale) {}

    /** A key's new value. {@code previous} is null for its first. */
    public record Change<V>(String key, V value, V previous) {}

    /** Reads from the database that writes go to, not from a replica that may lag. */
    @FunctionalInterface
    public interface Loader<K, R> {
        /** Reads a key, or a list of them. It may block. */
        R load(K keys) throws Exception;
    }

    /** A write to the database. */
    @FunctionalInterface
    public interface Save {
        /** Writes, and returns only after the commit. */
        void run() throws Exception;
    }

    private final String type;
    private final Log log;
    private final Workers workers;
    private final Semaphore unanswered = new Semaphore(MAX_UNANSWERED);
    private final CacheListeners<V> listeners;
    private final Loads<V> loads;
    private final Announcer announcer;
    private final Saves saves;
    private final List<Runnable> subscriptions;
    private final AtomicBoolean closing = new AtomicBoolean();

    private SyncedCache(Member member, CacheOptions<V> options, Executor given) {
        type = options.type();
        log = member.log();
        workers = member.workers("cache-" + type);
        Executor executor = given == null
                ? workers::blocking
                : new GivenExecutor(given, GivenExecutor.IfLate.RUN_ON_OWN_THREAD, workers, log);
        listeners = new CacheListeners<>(type, executor, log);
        loads = new Loads<>(member, options, workers, executor, listeners);
        announcer = new Announcer(member, type, workers);
        saves = new Saves(options.concurrency(), executor, announcer, log);
        subscriptions = List.of(member.watch(loads), member.watch(announcer));
    }

    /** Starts a cache for messages of this type, whose payload is the key that changed. */
    public static <V> Builder<V> builder(MessageBus bus, String type) {
        Reserved.requireUserType(type);
        return new Builder<>(requireNonNull(bus, "bus"), type);
    }

    /** A value from a load that began after the last change known now. Fails if that load does. */
    public CompletableFuture<V> get(String key) {
        Entry<V> held = loads.peek(check(key));
        if (held != null && !held.stale()) return CompletableFuture.completedFuture(held.value());
        return answer(() -> loads.read(key));
    }

    /** What is held now. It never waits for a load or for the cache's lock. */
    public Optional<Entry<V>> peek(String key) {
        return Optional.ofNullable(loads.peek(key));
    }

    /**
     * Saves, tells the other members, and re-reads. One key's saves run in the order called. A save
     * that throws is announced too, and fails the future; a failed re-read does not.
     */
    public CompletableFuture<Void> update(String key, Save save) {
        check(key);
        requireNonNull(save, "save");
        return answer(
                () -> saves.add(key, save).thenCompose(saved -> loads.read(key).<Void>handle((value, error) -> null)));
    }

    /** For a write that did not go through {@link #update}. Call it after the commit. */
    public void announce(String key) {
        loads.requireOpen();
        announcer.announce(check(key));
    }

    /** For a bulk edit: every cache of this type re-reads all it holds. Call it after the commit. */
    public void announceAll() {
        loads.requireOpen();
        announcer.announceAll();
    }

    /** Loads the key afresh, and keeps it loaded and up to date until the returned release is run. */
    public Runnable pin(String key) {
        return loads.pin(check(key));
    }

    /** Hears a key's first value, and each later one that is not equal. Returns its undo. */
    public Runnable onChange(Consumer<Change<V>> listener) {
        return listeners.onChange(requireNonNull(listener, "listener"));
    }

    /** Hears of each key whose load failed. Returns its undo. */
    public Runnable onLoadError(BiConsumer<String, Throwable> listener) {
        return listeners.onLoadError(requireNonNull(listener, "listener"));
    }

    /**
     * Waits for every accepted save, even on an interrupted thread, and gives up only once none has ended for 30 seconds.
     * It then empties the cache, and gives its threads a second to end before it interrupts them. Call it before
     * {@link MessageBus#unregister}.
     */
    @Override
    public void close() {
        close(Deadline.NEVER, CLOSE_PATIENCE_MS);
    }

    /**
     * Like {@link #close()}, but waits for up to this long in all. Saves that have not begun by then fail with
     * {@code CLOSED}, and the cache's threads are interrupted and get 200 ms more.
     */
    public void close(Duration limit) {
        close(Deadline.in(limit), Long.MAX_VALUE);
    }

    void close(Deadline limit, long patienceMs) {
        if (closing.getAndSet(true)) return;
        int unsaved = saves.close(limit, patienceMs);
        subscriptions.forEach(Runnable::run);
        loads.close();
        String closed = "Closed the " + type + " cache with ";
        if (unsaved > 0) log.warn(closed + unsaved + " saves not begun");
        workers.stop();
        Workers.uninterrupted(() -> workers.join(limit.orIn(RETURN_MS)));
        listeners.close();
        if (!announcer.close()) log.warn(closed + "changes that no other member was told of");
    }

    /** Starts the work if there is room, and returns a future that is safe to give to a user. */
    private <T> CompletableFuture<T> answer(Supplier<CompletableFuture<T>> work) {
        if (!unanswered.tryAcquire()) {
            String why = MAX_UNANSWERED + " calls to the " + type + " cache are already waiting";
            return CompletableFuture.failedFuture(new CraftbusException(CraftbusException.Code.REFUSED, why));
        }
        CompletableFuture<T> own = work.get();
        CompletableFuture<T> given = workers.forUser(own);
        CompletableFuture.allOf(own, given).whenComplete((nothing, error) -> unanswered.release());
        return given;
    }

    private static String check(String key) {
        if (requireNonNull(key, "key").length() <= MAX_KEY_LENGTH) return key;
        throw new IllegalArgumentException("A key has at most " + MAX_KEY_LENGTH + " characters");
    }

    /** A cache's options. It needs {@link #loadMany} or {@link #load}. */
    public static final class Builder<V> {
        private final MessageBus bus;
        private final String type;
        private Loader<List<String>, ? extends Map<String, ? extends V>> many;
        private Loader<List<String>, Map<String, V>> single;
        private long maxAgeNanos = Duration.ofMinutes(5).toNanos();
        private long timeoutMs = 30_000;
        private int maxEntries = 10_000;
        private int concurrency = 8;
        private Executor executor;

        private Builder(MessageBus bus, String type) {
            this.bus = bus;
            this.type = type;
        }

        /** Reads up to 500 keys into a map. A key that it leaves out has no row. */
        public Builder<V> loadMany(Loader<List<String>, ? extends Map<String, ? extends V>> loader) {
            many = requireNonNull(loader, "loader");
            return this;
        }

        /** Reads one key, or null for no row. It is not used if there is {@link #loadMany}. */
        public Builder<V> load(Loader<String, ? extends V> loader) {
            requireNonNull(loader, "loader");
            single = keys -> Collections.singletonMap(keys.get(0), loader.load(keys.get(0)));
            return this;
        }

        /** How long a value is fresh, from the start of its load. Default: 5 minutes. Zero: always. */
        public Builder<V> maxAge(Duration age) {
            maxAgeNanos = age.isZero() ? CacheOptions.AGELESS : nanos("maxAge", age);
            return this;
        }

        /** Keys held besides those that are pinned or loading. Default: 10,000. */
        public Builder<V> maxEntries(int count) {
            maxEntries = inRange("maxEntries", count, 1 << 24);
            return this;
        }

        /** Background loads at once, and saves at once. Default: 8 of each. */
        public Builder<V> concurrency(int count) {
            concurrency = inRange("concurrency", count, 10_000);
            return this;
        }

        /** After this a load counts as failed, and its result is ignored. Default: 30 seconds. */
        public Builder<V> loadTimeout(Duration timeout) {
            timeoutMs = NANOSECONDS.toMillis(nanos("loadTimeout", timeout));
            return this;
        }

        /**
         * Runs the loads, saves and listeners, which may block. The cache never shuts it down. Work that it refuses,
         * or has not started after a second, runs on the default instead: daemon threads of the cache.
         */
        public Builder<V> executor(Executor executor) {
            this.executor = requireNonNull(executor, "executor");
            return this;
        }

        /** Makes the cache, and subscribes it to the bus. */
        public SyncedCache<V> build() {
            boolean batched = many != null;
            if (!batched && single == null) throw new IllegalStateException("Give load or loadMany");
            var options = new CacheOptions<V>(
                    type, batched ? many : single, batched, maxAgeNanos, maxEntries, concurrency, timeoutMs);
            return new SyncedCache<>(bus.member(), options, executor);
        }

        private static long nanos(String name, Duration duration) {
            if (duration.compareTo(Duration.ofMillis(1)) >= 0) return NANOSECONDS.convert(duration);
            throw new IllegalArgumentException(name + " must be at least 1 ms, not " + duration);
        }

        private static int inRange(String name, int count, int max) {
            if (count >= 1 && count <= max) return count;
            throw new IllegalArgumentException(name + " must be from 1 to " + max + ", not " + count);
        }
    }
}
