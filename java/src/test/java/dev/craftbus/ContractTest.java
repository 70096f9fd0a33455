package dev.craftbus;

import static dev.craftbus.RelayFixture.PATIENCE;
import static dev.craftbus.RelayFixture.failure;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** What a bus promises, on the real relay and on a {@link MemoryNetwork} alike. */
abstract class ContractTest {
    final TestLog log = new TestLog();
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    private final Map<String, String> rows = new ConcurrentHashMap<>();

    /** Not registered yet. */
    abstract MessageBus bus(String id);

    abstract void kill(String id);

    abstract void becomes(Object expected, Supplier<?> actual);

    /** A handler has thrown this on purpose. */
    void expectFailure(Class<? extends Throwable> kind) {}

    MessageBus join(String id) {
        MessageBus bus = bus(id);
        bus.register().join();
        return bus;
    }

    private SyncedCache<String> cache(MessageBus bus, String type) {
        return SyncedCache.<String>builder(bus, type)
                .loadMany(keys -> Map.copyOf(rows))
                .build();
    }

    @Test
    void handlersRunInOrderAndOneThatThrowsStopsNoOther() throws Exception {
        MessageBus hub = join("hub");
        MessageBus game = bus("game");
        assertFalse(game.publish("t", "early"));
        assertTrue(log.has("before register()"));
        game.subscribe("t", message -> seen.add("first " + message.payload()));
        game.subscribe("t", message -> {
            throw new NoClassDefFoundError();
        });
        Runnable undo = game.subscribe("t", message -> seen.add("undone"));
        game.subscribe("t", message -> seen.add("last " + message.origin()));
        undo.run();
        game.register();
        game.register().join();

        assertTrue(game.publish("t", "own"));
        assertFalse(hub.publish("t", "x".repeat(30_000)));
        assertTrue(hub.publish("t", null));
        assertTrue(hub.publish(new Message("t", "hub", "2")));
        for (String expected : List.of("first ", "last hub", "first 2", "last hub"))
            assertEquals(expected, seen.take());
        expectFailure(NoClassDefFoundError.class);
        assertTrue(log.has("Handler for t failed") && log.has("Failed to publish t"));
    }

    @Test
    void handlersAndCallbacksMayWaitForRequests() throws Exception {
        MessageBus hub = join("hub");
        MessageBus game = join("game");
        hub.respondAsync("echo", request -> CompletableFuture.supplyAsync(request::payload));
        game.respond(
                "relay",
                request -> game.request("hub", "echo", request.payload()).join());
        var chained = IntStream.range(0, 20)
                .mapToObj(i -> hub.request("game", "relay", "" + i, Duration.ofSeconds(30))
                        .thenApply(reply -> hub.request("game", "relay", reply + "!", Duration.ofSeconds(30))
                                .join()))
                .toList();
        for (int i = 0; i < 20; i++) assertEquals(i + "!", chained.get(i).join());
    }

    @Test
    void threadsThatPublishAtOnceKeepTheirOrderAndAllLeavesBeforeUnregisterReturns() throws Exception {
        MessageBus hub = join("hub");
        MessageBus game = join("game");
        game.subscribe("t", message -> seen.add(message.payload()));
        game.onLeave(seen::add);
        IntStream.range(0, 4)
                .mapToObj(thread -> CompletableFuture.runAsync(
                        () -> IntStream.range(0, 2000).forEach(i -> hub.publish("t", thread + " " + i)),
                        work -> new Thread(work).start()))
                .toList()
                .forEach(CompletableFuture::join);
        hub.unregister();
        var next = new int[4];
        for (int i = 0; i < 8000; i++) {
            String[] parts = seen.take().split(" ");
            assertEquals(next[Integer.parseInt(parts[0])]++, Integer.parseInt(parts[1]));
        }
        assertEquals("hub", seen.take());
    }

    @Test
    void unregisterLetsARunningHandlerReplyAndWorksFromAHandler() throws Exception {
        MessageBus hub = join("hub");
        MessageBus game = join("game");
        game.respond("slow", request -> {
            seen.add("started");
            while (game.connected()) Thread.onSpinWait();
            return "done " + game.publish("t", "");
        });
        CompletableFuture<String> reply = hub.request("game", "slow", "");
        assertEquals("started", seen.take());
        game.unregister();
        assertEquals("done true", reply.join());

        game.subscribe("stop", message -> {
            game.unregister();
            seen.add("interrupted " + Thread.interrupted());
        });
        game.register().join();
        hub.publish("stop", "");
        assertEquals("interrupted false", seen.take());
    }

    @Test
    void aHandlersInterruptFlagReachesNoOther() {
        MessageBus sender = join("sender");
        MessageBus receiver = join("receiver");
        var flags = new StringBuffer();
        Runnable careless = () -> {
            flags.append(Thread.currentThread().isInterrupted() ? "!" : ".");
            Thread.currentThread().interrupt();
        };
        for (int i = 0; i < 2; i++) receiver.subscribe("t", message -> careless.run());
        receiver.respond("q", request -> {
            careless.run();
            return flags.toString();
        });
        for (int i = 0; i < 10; i++) {
            sender.publish("t", "");
            sender.request("receiver", "q", "", PATIENCE);
        }
        assertEquals(
                ".".repeat(31), sender.request("receiver", "q", "", PATIENCE).join());
    }

    @Test
    void addressedMessagesReachOnlyTheirMemberAndRequestsSayWhyTheyFail() {
        MessageBus hub = join("hub"), game = join("game"), lobby = join("lobby");
        game.subscribe("t", message -> seen.add("game " + message.payload()));
        lobby.subscribe("t", message -> seen.add("lobby " + message.payload()));
        game.respond("q", request -> request.origin() + request.payload());
        becomes(List.of("game", "lobby"), hub::members);
        hub.send("game", "t", "é😀");
        assertEquals(
                new Replies(Map.of("game", "hub?"), List.of()),
                hub.requestAll("q", "?", PATIENCE).join());
        becomes(List.of("game é😀"), () -> List.copyOf(seen));
        assertEquals(
                Code.NO_HANDLER,
                failure(hub.request("lobby", "q", "", PATIENCE)).code());
        lobby.unregister();
        becomes(List.of("game"), hub::members);
        assertEquals(
                Code.NO_MEMBER, failure(hub.request("lobby", "q", "", PATIENCE)).code());
    }

    @Test
    void aSendOrARequestToItsOwnIdIsDeliveredHere() {
        MessageBus hub = join("hub");
        hub.subscribe("t", message -> seen.add(message.origin() + " " + message.payload()));
        hub.respond("q", request -> request.origin() + request.payload());
        assertTrue(hub.send("hub", "t", "own"));
        assertEquals("hub?", hub.request("hub", "q", "?").join());
        assertEquals(List.of("hub own"), List.copyOf(seen));
        assertEquals(Code.NO_HANDLER, failure(hub.request("hub", "other", "")).code());
    }

    @Test
    void cachesFollowEachOther() {
        try (var here = cache(join("hub"), "hat");
                var there = cache(join("game"), "hat")) {
            there.pin("alex");
            there.onChange(change -> rows.put("shown", "" + change.value()));
            for (int round = 0; round < 20; round++) {
                String hat = "hat " + round;
                here.update("alex", () -> rows.put("alex", hat));
                becomes(hat, () -> rows.get("shown"));
            }
            rows.put("alex", "in bulk");
            here.announceAll();
            becomes("in bulk", () -> rows.get("shown"));
        }
    }

    @Test
    void aKilledMemberLeavesWithItsPlayersAndRequestsAndWhatItSavedIsRead() throws Exception {
        MessageBus hub = join("hub"), game = join("game");
        var saved = new CountDownLatch(1);
        var release = new CompletableFuture<String>();
        game.respondAsync("q", request -> release);
        try (var hats = cache(hub, "hat");
                var coins = cache(hub, "coins");
                var dying = cache(game, "hat");
                var here = new PlayerDirectory(hub);
                var there = new PlayerDirectory(game)) {
            there.add("a", "Alex");
            hats.pin("alex");
            coins.pin("sam");
            game.publish("coins", "someone");
            CompletableFuture<String> reply = hub.request("game", "q", "", PATIENCE);
            assertEquals(
                    Code.NO_HANDLER,
                    failure(hub.request("game", "other", "", PATIENCE)).code());
            becomes(1, here::count);
            becomes(CacheFixture.fresh(null), () -> hats.peek("alex"));
            becomes(CacheFixture.fresh(null), () -> coins.peek("sam"));
            dying.update("alex", () -> {
                rows.putAll(Map.of("alex", "crown", "sam", "5"));
                saved.countDown();
                release.join();
            });
            try {
                saved.await();
                kill("game");
                assertEquals(Code.MEMBER_LEFT, failure(reply).code());
                becomes(List.of(), hub::members);
                becomes(0, here::count);
                becomes(CacheFixture.fresh("crown"), () -> hats.peek("alex"));
                becomes(CacheFixture.fresh("5"), () -> coins.peek("sam"));
            } finally {
                release.complete("");
            }
        }
    }
}
