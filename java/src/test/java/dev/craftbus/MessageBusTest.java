package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What is particular to Java: StoneLib's rules, threads and waiting. The conversations are in test/scenarios. */
class MessageBusTest {
    private final TestLog log = new TestLog();
    private final List<MessageBus> buses = new ArrayList<>();
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    private TestRelay relay;

    @BeforeEach
    void start() throws IOException {
        relay = new TestRelay();
    }

    @AfterEach
    void stop() throws IOException {
        relay.close();
        buses.forEach(MessageBus::unregister);
    }

    private MessageBus.Builder builder(String id) {
        return MessageBus.builder(relay.link(), TestRelay.CHANNEL, id).logger(log.logger);
    }

    private MessageBus join(MessageBus.Builder builder) {
        MessageBus bus = builder.build();
        buses.add(bus);
        bus.register().join();
        return bus;
    }

    private static CraftbusException failure(CompletableFuture<?> future) {
        return assertInstanceOf(
                CraftbusException.class,
                assertThrows(CompletionException.class, future::join).getCause());
    }

    private static Set<String> threadsSince(Set<Thread> before) {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> !before.contains(thread) && thread.getName().matches("craftbus.*|HttpClient.*"))
                .map(Thread::getName)
                .collect(Collectors.toSet());
    }

    @Test
    void handlersRunInOrderAndOneThatThrowsStopsNoOther() throws Exception {
        MessageBus hub = join(builder("hub"));
        MessageBus game = builder("game").build();
        buses.add(game);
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
        assertTrue(log.has("Handler for t failed") && log.has("Failed to publish t"));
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

        for (int i = 0; i < Lane.MAX_WAITING + 10; i++) assertTrue(hub.publish("t", ""));
        assertTrue(failure(hub.request("game", "ping", "", Duration.ofSeconds(30)))
                .getMessage()
                .endsWith("too far behind"));
        assertEquals("pong", game.request("hub", "ping", "").join());
        release.countDown();
        assertEquals("OVERFLOW after " + Lane.MAX_WAITING, seen.take());
    }

    @Test
    void anExecutorRunsHandlersInOrderEvenIfItHasManyThreadsOrRefusesOnce() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4, Threads.named("given"));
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
        other.request("game", "ping", "").join();
        for (int i = 1; i < Answering.MAX_OWED; i++) hub.request("game", "never", "", Duration.ofMinutes(1));
        assertEquals(
                "pong", hub.request("game", "ping", "", Duration.ofSeconds(30)).join());
        assertTrue(failure(first).getMessage().endsWith("10000 requests later"));
    }

    @Test
    void handlersAndCallbacksMayWaitForRequests() throws Exception {
        MessageBus hub = join(builder("hub"));
        MessageBus game = join(builder("game"));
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
        MessageBus hub = join(builder("hub"));
        MessageBus game = join(builder("game"));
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
            assertTrue(threadsSince(before).stream().anyMatch(name -> name.startsWith("HttpClient")));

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
    void unregisterLetsARunningHandlerReplyAndWorksFromAHandler() throws Exception {
        MessageBus hub = join(builder("hub"));
        MessageBus game = join(builder("game"));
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
    void aFrozenRelayBlocksNoCallAndFillsABoundedQueue() throws Exception {
        MessageBus game = join(builder("game"));
        relay.signal("STOP");
        int taken = 0;
        while (game.publish("t", "x".repeat(20_000))) assertTrue(++taken < 5000);
        assertTrue(log.has("16 MiB are already waiting"));
        game.unregister();
        assertTrue(log.has("may be lost"));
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
                assertFalse(bus.publish("t", ""));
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
    void aRefusalIsLoggedForThoseWhoIgnoreTheFutureAndNeverShowsTheToken() {
        MessageBus bus = MessageBus.builder(RelayLink.to(relay.url(), "wrong-secret"), TestRelay.CHANNEL, "game")
                .logger(log.logger)
                .build();
        assertEquals(CraftbusException.Code.REFUSED, failure(bus.register()).code());
        assertTrue(log.has("HTTP 401"));
        assertFalse(log.has("wrong-secret"));
        assertEquals(CraftbusException.Code.REFUSED, failure(bus.register()).code());
    }

    @Test
    void aRelayRestartIsAGap() throws Exception {
        MessageBus game = join(builder("game"));
        game.onGap(gap -> seen.add(gap.reason().name()));
        relay.kill();
        log.await("No connection to the relay");
        assertFalse(game.connected() || game.publish("t", ""));
        assertEquals(
                CraftbusException.Code.NOT_SENT,
                failure(game.request("hub", "t", "")).code());
        relay.start();
        assertEquals("RECONNECTED", seen.take());
        assertTrue(game.connected());
    }
}
