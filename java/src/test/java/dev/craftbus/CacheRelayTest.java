package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CacheRelayTest extends LinkedCacheFixture {
    @Test
    void updatesFailedSavesAndPlainMessagesReachAnotherMember() {
        MessageBus bus = member("writer");
        var writer = batched(bus);
        var reader = batched(member("reader"));
        fill(reader, "k", 3);
        writer.update("k0", () -> rows.put("k0", "updated")).join();
        assertEquals(fresh("updated"), writer.peek("k0"));
        var failed = writer.update("k1", () -> {
            rows.put("k1", "half saved");
            throw new IOException();
        });
        assertInstanceOf(IOException.class, failure(failed));
        rows.put("k2", "plain");
        bus.publish(TYPE, "k2");
        rows.forEach((key, value) -> awaitFresh(reader, key, value));
    }

    @Test
    void aHandlerThatIsStuckKeepsNoCacheStale() {
        MessageBus writerBus = member("writer");
        var writer = batched(writerBus);
        MessageBus bus = member("reader");
        var release = new CompletableFuture<Void>();
        cleanups.add(0, () -> release.complete(null));
        bus.subscribe("stick", message -> release.get());
        var reader = batched(bus);
        fill(reader, "k", 2);
        writerBus.publish("stick", "");
        writer.update("k0", () -> rows.put("k0", "updated")).join();
        awaitFresh(reader, "k0", "updated");
        rows.put("k1", "edited");
        writer.announceAll();
        awaitFresh(reader, "k1", "edited");
    }

    @Test
    void announceAllReachesOnlyCachesOfItsType() throws Exception {
        var writer = batched(member("writer"));
        MessageBus bus = member("reader");
        var other = SyncedCache.<String>builder(bus, "other").load(rows::get).build();
        cleanups.add(0, other);
        var reader = batched(bus);
        fill(other, "k", 1);
        fill(reader, "k", 1);
        rows.put("k0", "new");
        writer.announceAll();
        awaitFresh(reader, "k0", "new");
        assertEquals(fresh("old"), other.peek("k0"));
    }

    @Test
    void whatWasReadBeforeTheFirstConnectionIsReread() {
        MessageBus bus = bus(relay.link(), "late");
        var cache = batched(bus);
        fill(cache, "k", 1);
        rows.put("k0", "new");
        bus.register();
        awaitFresh(cache, "k0", "new");
    }

    @Test
    void unsentKeysAreMergedAndRetried() {
        List<String> heard = new CopyOnWriteArrayList<>();
        member("listener").subscribe(TYPE, message -> heard.add(message.payload()));
        MessageBus bus = bus(relay.link(), "writer");
        var writer = batched(bus);
        List.of("a", "b", "a", "a").forEach(writer::announce);
        // At a pace meant for players' connections, these would take minutes.
        for (int i = 0; i < 9000; i++) writer.announce("k" + i);
        writer.announce("last");
        bus.register();
        until(() -> heard.contains("last"));
        assertEquals(List.of("a", "b", "k0"), heard.subList(0, 3));
        assertEquals(9003, heard.size());
    }

    @Test
    void anUnsentAnnounceAllAndTooManyUnsentKeysEachBecomeAGap() {
        List<Gap> gaps = new CopyOnWriteArrayList<>();
        member("listener").onGap(gaps::add);
        MessageBus bulk = bus(relay.link(), "bulk");
        MessageBus flood = bus(relay.link(), "flood");
        batched(bulk).announceAll();
        var flooded = batched(flood);
        for (int i = 0; i <= 10_000; i++) flooded.announce("k" + i);
        for (MessageBus bus : List.of(bulk, flood)) {
            bus.register();
            until(() -> gaps.stream()
                    .anyMatch(gap ->
                            gap.origin().equals(bus.serverId()) && gap.type().equals(TYPE)));
        }
    }

    @Test
    void closeSendsOneGapInPlaceOfTheKeysThatItStillOwes() {
        var reader = batched(member("reader"));
        fill(reader, "k", 1);
        MessageBus bus = bus(relay.link(), "writer");
        var writer = batched(bus);
        for (int i = 0; i < 5000; i++) writer.announce("other" + i);
        rows.put("k0", "new");
        writer.announce("k0");
        bus.register().join();
        writer.close();
        awaitFresh(reader, "k0", "new");
        assertEquals(List.of(), logged());
    }

    @Test
    void aChangeSavedWhileTheRelayWasDownShowsAfterItReturns() throws Exception {
        var writer = batched(member("writer"));
        var reader = batched(member("reader"));
        fill(reader, "k", 1);
        relay.kill();
        writer.update("k0", () -> rows.put("k0", "new")).join();
        relay.start();
        awaitFresh(reader, "k0", "new");
    }

    @Test
    void aLinkThatResumesRereadsOnlyWhatChanged() throws Exception {
        var writer = batched(member("writer"));
        var reader = batched(member("reader"));
        fill(reader, "k", 2);
        rows.put("k1", "never announced");
        relay.stop();
        writer.update("k0", () -> rows.put("k0", "new")).join();
        relay.start();
        awaitFresh(reader, "k0", "new");
        assertEquals(fresh("old"), reader.peek("k1"));
    }

    @Test
    void aLinkThatCannotResumeRereadsEverything() throws Exception {
        var reader = batched(member("reader"));
        fill(reader, "k", 1);
        rows.put("k0", "never announced");
        relay.kill();
        relay.start();
        awaitFresh(reader, "k0", "never announced");
    }

    /** The seed fixes what each thread does. How the threads interleave is up to the machine. */
    @ParameterizedTest(name = "seed {0}")
    @ValueSource(longs = {1, 2})
    void seededConcurrentHistoriesLeaveNoJavaCacheStale(long seed) throws Exception {
        Random random = new Random(seed);
        List<String> keys = IntStream.range(0, 300).mapToObj(i -> "k" + i).toList();
        AtomicBoolean faulty = new AtomicBoolean();
        List<MessageBus> buses = List.of(member("a"), member("b"), member("c"));
        List<SyncedCache<String>> caches = new ArrayList<>();
        for (MessageBus bus : buses) {
            Random faults = new Random(random.nextLong());
            SyncedCache.Loader<List<String>, Map<String, String>> loader = batch -> {
                Map<String, String> found = new HashMap<>();
                batch.forEach(key -> found.put(key, rows.get(key)));
                // Slow after the read, so that changes overtake it.
                if (faulty.get()) Thread.sleep(faults.nextInt(10));
                if (faulty.get() && faults.nextInt(10) == 0) throw new IOException("unreadable");
                return found;
            };
            var cache = cache(
                    bus,
                    options -> caches.isEmpty()
                            ? options.load(key -> loader.load(List.of(key)).get(key))
                            : options.loadMany(loader));
            fill(cache, "k", keys.size());
            caches.add(cache);
        }

        faulty.set(true);
        ExecutorService writers = Executors.newFixedThreadPool(6);
        cleanups.add(0, writers::shutdownNow);
        for (int round = 0; round < 3; round++) {
            // A late announceAll would heal whatever an earlier loss had left stale.
            boolean bulkEdits = round == 0;
            List<Future<?>> running = new ArrayList<>();
            var underWay = new CountDownLatch(6 * 10);
            for (int thread = 0; thread < 6; thread++) {
                var cache = caches.get(thread % caches.size());
                Random own = new Random(random.nextLong());
                running.add(writers.submit(() -> {
                    for (int step = 0; step < 60; step++, underWay.countDown())
                        act(cache, keys.get(own.nextInt(keys.size())), own, bulkEdits);
                }));
            }
            underWay.await();
            if (round > 0) relay.kill();
            if (round > 0) relay.start();
            for (Future<?> writer : running) writer.get();
            if (round == 1) until(() -> buses.stream().allMatch(MessageBus::connected));
        }
        faulty.set(false);
        // This leaves nobody deaf, which would heal a lost change.
        for (var cache : caches) keys.forEach(cache::peek);
        until(() -> buses.stream().allMatch(MessageBus::connected));
        skip(15_000);
        until(() -> buses.stream().allMatch(this::hears));

        for (var cache : caches) {
            assertTrue(keys.stream().filter(key -> cache.peek(key).isPresent()).count() > keys.size() / 2);
            for (String key : keys)
                until(
                        () -> cache.peek(key).isEmpty() || cache.peek(key).equals(fresh(rows.get(key))),
                        () -> key + " is " + cache.peek(key) + ", not " + rows.get(key));
        }
    }

    private void act(SyncedCache<String> cache, String key, Random random, boolean bulkEdits) {
        String value = "v" + random.nextLong();
        switch (random.nextInt(12)) {
            case 0 -> cache.pin(key);
            case 1 -> cache.pin(key).run();
            case 2, 3 -> cache.get(key).exceptionally(error -> null).join();
            case 4 -> cache.update(key, () -> rows.remove(key)).join();
            case 5 -> {
                rows.put(key, value);
                if (bulkEdits) cache.announceAll();
                else cache.announce(key);
            }
            default -> cache.update(key, () -> rows.put(key, value)).join();
        }
    }
}
