package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Here each outcome must hold as soon as {@code settle()} returns. */
class MemoryContractTest extends ContractTest {
    private final MemoryNetwork network = new MemoryNetwork();

    @AfterEach
    void close() {
        network.close();
    }

    @Override
    MessageBus bus(String id) {
        return network.builder(TestRelay.CHANNEL, id).logger(log.logger).build();
    }

    @Override
    void kill(String id) {
        network.kill(id);
    }

    @Override
    void becomes(Object expected, Supplier<?> actual) {
        network.settle();
        assertEquals(expected, actual.get());
    }

    @Override
    void expectFailure(Class<? extends Throwable> kind) {
        assertThrows(kind, network::settle);
    }

    @Test
    void settleWaitsForAllThatHandlersPublishAndChannelsStayApart() {
        var count = new AtomicInteger();
        var buses = List.of(network.bus("a:b", "hub"), network.bus("a:b", "game"), network.bus("c:d", "game"));
        for (MessageBus bus : buses) {
            bus.subscribe("t", message -> {
                if (count.incrementAndGet() < 500) bus.publish("t", "");
            });
            bus.register();
        }
        network.settle();
        buses.get(0).publish("t", "");
        becomes(500, count::get);
        assertEquals(List.of(), buses.get(2).members());
    }

    @Test
    void settleThrowsAnAssertionThatFailsInAnyOfAPluginsCode() {
        MessageBus hub = join("hub"), game = join("game");
        game.subscribe("t", message -> fail("handler"));
        game.respond("q", request -> fail("responder"));
        game.respondAsync(
                "later", request -> CompletableFuture.completedFuture("").thenApply(none -> fail("stage")));
        game.onJoin(id -> assertNotEquals("late", id, "listener"));
        try (var players = new PlayerDirectory(game);
                var cache = SyncedCache.<String>builder(game, "hat")
                        .load(key -> key.equals("bad") ? fail("load") : key)
                        .build()) {
            players.onJoin(player -> fail("directory"));
            cache.onChange(change -> assertNotEquals("changed", change.key(), "change"));
            Map<String, Runnable> causes = Map.of(
                    "handler", () -> hub.publish("t", ""),
                    "responder", () -> hub.request("game", "q", ""),
                    "stage", () -> hub.request("game", "later", ""),
                    "listener", () -> join("late"),
                    "directory", () -> players.add("a", "Alex"),
                    "load", () -> cache.get("bad"),
                    "save", () -> cache.update("k", () -> fail("save")),
                    "change", () -> cache.get("changed"));
            causes.forEach((where, cause) -> {
                cause.run();
                String message = assertThrows(AssertionError.class, network::settle, where)
                        .getMessage();
                assertTrue(message.startsWith(where), message);
                network.settle();
            });
        }
    }

    @Test
    void anExceptionFailsTheTestOnlyIfNoCallerHearsOfIt() throws Exception {
        MessageBus hub = join("hub"), game = join("game");
        var cause = new IOException("no such hat");
        game.respond("q", request -> {
            throw cause;
        });
        game.subscribe("t", message -> {
            throw cause;
        });
        var reply = hub.request("game", "q", "");
        network.settle();
        assertTrue(reply.isCompletedExceptionally());
        hub.publish("t", "");
        assertSame(
                cause,
                assertThrows(IllegalStateException.class, network::settle).getCause());

        hub.publish("t", "");
        hub.request("game", "q", "").exceptionally(error -> "").join();
        assertSame(
                cause, assertThrows(IllegalStateException.class, network::close).getCause());
    }

    @Test
    void settleWaitsForAnExecutorServiceAndLeavesAMockSchedulerToTheTest() {
        ExecutorService pool = Executors.newSingleThreadExecutor(Daemons.named("pool"));
        Queue<Runnable> scheduler = new ConcurrentLinkedQueue<>();
        List<String> ran = new CopyOnWriteArrayList<>();
        for (Executor executor : List.<Executor>of(pool, scheduler::add)) {
            MessageBus bus = network.builder(TestRelay.CHANNEL, executor == pool ? "pool" : "mock")
                    .executor(executor)
                    .build();
            bus.subscribe(
                    "t",
                    message -> ran.add(
                            bus.serverId() + " on " + Thread.currentThread().getName()));
            bus.register();
        }
        MessageBus hub = join("hub");
        network.settle();
        pool.execute(() -> LockSupport.parkNanos(200_000_000));
        hub.publish("t", "");
        becomes(List.of("pool on pool"), () -> ran);
        CacheFixture.until(() -> {
            Optional.ofNullable(scheduler.poll()).ifPresent(Runnable::run);
            return ran.size() == 2;
        });
        assertEquals("mock on " + Thread.currentThread().getName(), ran.get(1));
        pool.shutdown();
    }

    @Test
    void anIdIsTakenUntilItsMemberIsKilled() {
        MessageBus hub = join("hub");
        join("game");
        MessageBus second = bus("game");
        assertEquals(
                CraftbusException.Code.REFUSED,
                RelayFixture.failure(second.register()).code());
        kill("game");
        assertThrows(IllegalArgumentException.class, () -> kill("game"));
        becomes(List.of(), hub::members);
        second.register();
        becomes(List.of("game"), hub::members);
    }
}
