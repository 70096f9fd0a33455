package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

/** What is particular to Java: StoneLib's rules, threads and waiting. The conversations are in test/scenarios. */
@Isolated("It looks at every thread of the JVM")
class MessageBusTest extends RelayFixture {
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

    private static Set<String> threadsSince(Set<Thread> before) {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> !before.contains(thread) && thread.getName().startsWith("craftbus"))
                .map(Thread::getName)
                .collect(Collectors.toSet());
    }

    @Test
    void aSlowHandlerStopsNoReplyAndItsOverflowIsAGap() throws Exception {
        MessageBus hub = join(builder("hub"));
        MessageBus game = join(builder("game"));
        var release = new CountDownLatch(1);
        var handled = new AtomicInteger();
        hub.respond("ping", request -> "pong");
        game.respond("ping", request -> "pong");
        game.subscribe("block", message -> {
            seen.add("blocked");
            release.await();
        });
        game.subscribe("t", message -> handled.incrementAndGet());
        game.onGap(gap -> seen.add(gap.reason() + " after " + handled));
        hub.publish("block", "");
        assertEquals("blocked", seen.take());

        for (int i = 0; i < 100_000 + 10; i++) assertTrue(hub.publish("t", ""));
        assertTrue(failure(hub.request("game", "ping", "", Duration.ofSeconds(30)))
                .getMessage()
                .endsWith("too far behind"));
        assertEquals("pong", game.request("hub", "ping", "").join());
        release.countDown();
        assertEquals("OVERFLOW after 100000", seen.take());
    }

    @Test
    void anExecutorRunsHandlersInOrderEvenIfItHasManyThreadsOrRefusesOnce() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4, Daemons.named("given"));
        var refused = new AtomicBoolean();
        MessageBus game = join(builder("game").executor(work -> {
            if (!refused.getAndSet(true)) throw new RejectedExecutionException("not yet");
            pool.execute(work);
        }));
        game.subscribe("t", message -> seen.add(Thread.currentThread().getName() + message.payload()));
        MessageBus hub = join(builder("hub"));
        for (int i = 0; i < 20_000; i++) hub.publish("t", "" + i);
        for (int i = 0; i < 20_000; i++) assertEquals("given" + i, seen.take());
        assertTrue(log.has("not yet"));
        pool.shutdown();
    }

    @Test
    void handlersGoOnAfterTheirExecutorHasDroppedATask() throws Exception {
        var dropped = new AtomicBoolean();
        MessageBus game = join(builder("game").executor(work -> {
            if (dropped.getAndSet(true)) work.run();
        }));
        game.subscribe("t", message -> seen.add(message.payload()));
        join(builder("hub")).publish("t", "heard");
        assertEquals("heard", seen.poll(30, TimeUnit.SECONDS));
    }

    @Test
    void answersThatNeverComeShutOutNoLaterRequest() {
        MessageBus hub = join(builder("hub"));
        MessageBus other = join(builder("other"));
        MessageBus game = join(builder("game"));
        game.respondAsync("never", request -> new CompletableFuture<>());
        game.respond("ping", request -> "pong");
        var first = other.request("game", "never", "", Duration.ofSeconds(30));
        other.request("game", "never", "", Duration.ofSeconds(30));
        other.request("game", "ping", "").join();
        for (int i = 1; i < 10_000; i++) hub.request("game", "never", "", Duration.ofMinutes(1));
        assertEquals(
                "pong", hub.request("game", "ping", "", Duration.ofSeconds(30)).join());
        assertTrue(failure(first).getMessage().endsWith("10000 requests later"));
    }

    @Test
    void unregisterLeavesNoThreadAndTheBusCanRegisterAgain() throws Exception {
        MessageBus hub = join(builder("hub"));
        hub.respond("ping", request -> "pong");
        hub.respondAsync("never", request -> new CompletableFuture<>());
        hub.onJoin(id -> seen.add("join " + id));
        MessageBus game = builder("game").build();
        game.subscribe("block", message -> {
            seen.add("blocked");
            new CountDownLatch(1).await();
        });
        for (int round = 0; round < 2; round++) {
            Set<Thread> before = Thread.getAllStackTraces().keySet();
            game.register().join();
            assertEquals("join game", seen.take());
            assertEquals("pong", game.request("hub", "ping", "").join());
            CompletableFuture<String> unanswered = game.request("hub", "never", "");
            hub.publish("block", "");
            assertEquals("blocked", seen.take());
            assertTrue(threadsSince(before).stream().anyMatch(name -> name.equals("craftbus-game-bus-worker")));

            game.unregister();
            assertEquals(
                    Set.of(),
                    threadsSince(before).stream()
                            .filter(name -> !name.contains("-hub-"))
                            .collect(Collectors.toSet()));
            assertEquals(CraftbusException.Code.CLOSED, failure(unanswered).code());
        }
    }

    @Test
    void aFrozenRelayBlocksNoCallAndFillsABoundedHold() throws Exception {
        MessageBus game = join(builder("game"));
        relay.signal("STOP");
        int taken = 0;
        while (game.publish("t", "x".repeat(20_000))) assertTrue(++taken < 1000);
        assertTrue(log.has("16 MiB are already waiting"));
        assertEquals(
                CraftbusException.Code.NOT_SENT,
                failure(game.request("hub", "t", "x".repeat(20_000))).code());
        Thread.currentThread().interrupt();
        game.unregister();
        assertTrue(Thread.interrupted());
        assertTrue(
                log.has("The last " + taken + " messages on test:sync may be lost: The wait for them was interrupted"));
    }

    @Test
    void unregisterClosesTheSocketOfAHandshakeThatHangs() throws Exception {
        try (var silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            Set<Thread> before = Thread.getAllStackTraces().keySet();
            var bus = new MessageBus(
                    RelayLink.to("ws://127.0.0.1:" + silent.getLocalPort(), "t"), TestRelay.CHANNEL, "game");
            CompletableFuture<Void> registered = bus.register();
            try (Socket socket = silent.accept()) {
                socket.setSoTimeout(20_000);
                assertEquals('G', socket.getInputStream().read());
                bus.unregister();
                assertTrue(new String(socket.getInputStream().readAllBytes(), StandardCharsets.UTF_8)
                        .contains("craftbus.v1"));
            }
            assertEquals(CraftbusException.Code.CLOSED, failure(registered).code());
            assertEquals(Set.of(), threadsSince(before));
        }
    }

    @Test
    void unregisterRightAfterRegisterLeavesNoThread() {
        Set<Thread> before = Thread.getAllStackTraces().keySet();
        MessageBus bus = builder("game").build();
        var random = new Random(1);
        for (int i = 0; i < 100; i++) {
            bus.register();
            LockSupport.parkNanos(random.nextInt(5_000_000));
            bus.unregister();
            assertEquals(Set.of(), threadsSince(before));
        }
    }

    @Test
    void linkingNeedsNoThreadOfTheCommonPool() throws Exception {
        var blocked = new CountDownLatch(ForkJoinPool.getCommonPoolParallelism());
        var release = new Semaphore(0);
        for (long i = blocked.getCount(); i > 0; i--) {
            ForkJoinPool.commonPool().execute(() -> {
                blocked.countDown();
                release.acquireUninterruptibly();
            });
        }
        try {
            blocked.await();
            MessageBus hub = builder("hub").build();
            buses.add(hub);
            hub.respond("ping", request -> "pong");
            // A queue, since a thread that waits for a future may do the pool's work itself.
            hub.register().thenRun(() -> seen.add("linked"));
            assertEquals("linked", seen.take());
            assertEquals(
                    "pong", join(builder("game")).request("hub", "ping", "").get());
        } finally {
            release.release(ForkJoinPool.getCommonPoolParallelism());
        }
    }
}
