package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** A database that a test can hold up or break, and caches over it that are closed afterwards. */
@Timeout(value = 90, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class CacheFixture {
    static final String TYPE = "row-changed";

    /** A load that has read its rows, and ends when the test says. */
    record Query(List<String> keys, CompletableFuture<Void> end) {
        void finish() {
            end.complete(null);
        }
    }

    final Map<String, String> rows = new ConcurrentHashMap<>();
    final List<List<String>> queries = new CopyOnWriteArrayList<>();
    final BlockingQueue<Query> held = new LinkedBlockingQueue<>();
    private final TestLog log = new TestLog();
    final List<AutoCloseable> cleanups = new CopyOnWriteArrayList<>();
    private final List<Query> everHeld = new CopyOnWriteArrayList<>();
    /** It stands still, so no test passes because a value has aged. */
    private final AtomicLong clock = new AtomicLong();

    volatile boolean holding;
    volatile Predicate<String> broken = key -> false;

    Map<String, String> readAll(List<String> keys) throws Exception {
        boolean hold = holding;
        boolean fail = keys.stream().anyMatch(broken);
        Map<String, String> found = new HashMap<>();
        keys.forEach(key -> found.put(key, rows.get(key)));
        queries.add(keys);
        if (fail) throw new IOException("unreadable");
        if (hold) {
            Query query = new Query(keys, new CompletableFuture<>());
            everHeld.add(query);
            held.add(query);
            query.end().get();
        }
        return found;
    }

    String read(String key) throws Exception {
        return readAll(List.of(key)).get(key);
    }

    /** The caches' lines, without the buses'. */
    List<String> logged() {
        return log.lines.stream().filter(line -> line.contains(" cache")).toList();
    }

    Query nextQuery() throws InterruptedException {
        Query query = held.poll(20, SECONDS);
        assertNotNull(query, "No load began");
        return query;
    }

    void releaseAll() {
        holding = false;
        everHeld.forEach(Query::finish);
    }

    MessageBus bus(RelayLink link, String serverId) {
        MessageBus bus = MessageBus.builder(link, TestRelay.CHANNEL, serverId)
                .logger(log.logger)
                .clock(clock::get)
                .build();
        cleanups.add(0, bus::unregister);
        return bus;
    }

    void skip(long ms) {
        clock.addAndGet(MILLISECONDS.toNanos(ms));
    }

    boolean hears(MessageBus bus) {
        return bus.member().deafFor(TYPE, clock.get()) <= 0;
    }

    TestRelay relay(String moreConfig) throws IOException {
        var relay = new TestRelay(moreConfig);
        cleanups.add(0, relay);
        return relay;
    }

    Route route(TestRelay relay) throws IOException {
        var route = new Route(relay.port());
        cleanups.add(0, route);
        return route;
    }

    /** Once this returns, a cache built on it hears of no first connection. */
    MessageBus member(RelayLink link, String serverId) {
        MessageBus bus = bus(link, serverId);
        bus.register().join();
        return bus;
    }

    SyncedCache<String> batched(MessageBus bus) {
        return cache(bus, options -> options.loadMany(this::readAll));
    }

    /** It is never registered, so it opens no connection. */
    MessageBus loneBus() {
        return bus(RelayLink.to("ws://127.0.0.1:1", TestRelay.TOKEN), "lone");
    }

    SyncedCache<String> cache(MessageBus bus, UnaryOperator<SyncedCache.Builder<String>> options) {
        var builder =
                SyncedCache.<String>builder(bus, TYPE).maxAge(Duration.ZERO).load(this::read);
        SyncedCache<String> cache = options.apply(builder).build();
        cleanups.add(0, cache);
        return cache;
    }

    SyncedCache<String> cache(UnaryOperator<SyncedCache.Builder<String>> options) {
        return cache(loneBus(), options);
    }

    SyncedCache<String> cache() {
        return cache(options -> options);
    }

    SyncedCache<String> batchedCache() {
        return batched(loneBus());
    }

    /** Gives each of the keys the row "old", and waits until the cache holds them. */
    List<String> fill(SyncedCache<String> cache, String prefix, int count) {
        List<String> keys = IntStream.range(0, count).mapToObj(i -> prefix + i).toList();
        keys.forEach(key -> rows.put(key, "old"));
        List<CompletableFuture<String>> gets = new ArrayList<>();
        keys.forEach(key -> gets.add(cache.get(key)));
        gets.forEach(get -> get.exceptionally(error -> null).join());
        keys.forEach(key -> getPatiently(cache, key));
        queries.clear();
        return keys;
    }

    /** On a busy machine, a healthy load can miss a test's short timeout. */
    static String getPatiently(SyncedCache<String> cache, String key) {
        until(() -> cache.get(key).handle((value, error) -> error == null).join());
        return cache.peek(key).orElseThrow().value();
    }

    List<String> keysRead() {
        return queries.stream().flatMap(List::stream).sorted().toList();
    }

    static Optional<SyncedCache.Entry<String>> fresh(String value) {
        return Optional.of(new SyncedCache.Entry<>(value, false));
    }

    static Optional<SyncedCache.Entry<String>> stale(String value) {
        return Optional.of(new SyncedCache.Entry<>(value, true));
    }

    static void awaitFresh(SyncedCache<String> cache, String key, String value) {
        until(() -> cache.peek(key).equals(fresh(value)), () -> key + " is " + cache.peek(key) + ", not " + value);
    }

    static void until(BooleanSupplier condition) {
        until(condition, () -> "The condition never held");
    }

    static void until(BooleanSupplier condition, Supplier<String> otherwise) {
        long deadline = System.nanoTime() + SECONDS.toNanos(30);
        while (!condition.getAsBoolean()) {
            assertTrue(System.nanoTime() - deadline < 0, otherwise);
            LockSupport.parkNanos(MILLISECONDS.toNanos(2));
        }
    }

    static Throwable failure(CompletableFuture<?> future) {
        return assertThrows(ExecutionException.class, () -> future.get(20, SECONDS))
                .getCause();
    }

    static CraftbusException.Code code(CompletableFuture<?> future) {
        return ((CraftbusException) failure(future)).code();
    }

    @AfterEach
    void cleanUp() throws Exception {
        releaseAll();
        for (AutoCloseable cleanup : cleanups) cleanup.close();
    }
}
