package dev.craftbus;

import static dev.craftbus.CacheFixture.until;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What restarts, cuts and floods cost, on the real relay. */
class ResumeTest extends RelayFixture {
    /** A member that publishes the numbers from 0, and records those that it hears and its gaps. */
    private final class Counter {
        final Queue<Integer> heard = new ConcurrentLinkedQueue<>();
        final Queue<Gap> gaps = new ConcurrentLinkedQueue<>();
        final AtomicInteger published = new AtomicInteger();
        final MessageBus bus;

        Counter(RelayLink link, String id) {
            bus = join(builder(link, id));
            bus.subscribe("n", message -> heard.add(Integer.valueOf(message.payload())));
            bus.onGap(gaps::add);
            bus.respond("sync", request -> "");
        }

        /** A number is spent even if it is refused, so that a refusal shows as a loss. */
        void publish() {
            bus.publish("n", "" + published.getAndIncrement());
        }

        void publishFiftyASecond() {
            load.scheduleAtFixedRate(this::publish, 0, 20, TimeUnit.MILLISECONDS);
        }

        void awaitMore(int messages) {
            int target = published.get() + messages;
            until(() -> published.get() >= target);
        }

        /** A request follows all that was published, and its handler runs behind theirs. */
        void awaitHandledBy(Counter other) {
            until(() -> bus.connected() && other.bus.connected());
            bus.request(other.bus.serverId(), "sync", "", PATIENCE).join();
        }
    }

    private final ScheduledExecutorService load = Executors.newSingleThreadScheduledExecutor();

    @AfterEach
    void endLoad() throws InterruptedException {
        load.shutdown();
        assertTrue(load.awaitTermination(30, TimeUnit.SECONDS));
    }

    private static List<Integer> numbers(int from, int to) {
        return IntStream.range(from, to).boxed().toList();
    }

    private static void assertAllOnceAndNoGap(Counter sender, Counter receiver) {
        sender.awaitHandledBy(receiver);
        assertEquals(numbers(0, sender.published.get()), List.copyOf(receiver.heard));
        assertEquals(List.of(), List.copyOf(receiver.gaps));
    }

    @Test
    void aCleanRestartUnderLoadLosesNothing() throws Exception {
        var hub = new Counter(relay.link(), "hub");
        var game = new Counter(relay.link(), "game");
        var left = new ConcurrentLinkedQueue<String>();
        for (Counter each : List.of(hub, game)) {
            each.bus.onLeave(left::add);
            each.publishFiftyASecond();
        }
        for (int restart = 0; restart < 2; restart++) {
            hub.awaitMore(10);
            relay.stop();
            hub.awaitMore(10);
            relay.start();
            hub.awaitHandledBy(game);
        }
        endLoad();
        assertAllOnceAndNoGap(hub, game);
        assertAllOnceAndNoGap(game, hub);
        assertEquals(List.of(), List.copyOf(left));
    }

    @ParameterizedTest(name = "{0}: {1}")
    @CsvSource({"sender, SWALLOWS_ALL", "sender, SWALLOWS_INBOUND", "receiver, SWALLOWS_ALL"})
    void aRouteThatSwallowsBytesAndThenResetsLosesNothing(String side, Route.Fault fault) throws Exception {
        Route route = route();
        var sender = new Counter(side.equals("sender") ? route.link() : relay.link(), "sender");
        var receiver = new Counter(side.equals("receiver") ? route.link() : relay.link(), "receiver");
        sender.publishFiftyASecond();
        sender.awaitMore(10);
        route.set(fault);
        sender.awaitMore(35);
        route.reset(Route.Fault.NONE);
        log.await("Connected to");
        sender.awaitMore(10);
        endLoad();
        assertAllOnceAndNoGap(sender, receiver);
        assertEquals(List.of(), List.copyOf(sender.gaps));
    }

    @Test
    void afterAKillWhatWasHeldArrivesNothingIsRepeatedAndEachMemberGetsOneGap() throws Exception {
        Route senders = route();
        Route receivers = route();
        var sender = new Counter(senders.link(), "sender");
        var early = new Counter(relay.link(), "early");
        var late = new Counter(receivers.link(), "late");
        // These are delivered, and the sender never learns of it.
        senders.set(Route.Fault.SWALLOWS_INBOUND);
        for (int i = 0; i < 10; i++) sender.publish();
        until(() -> early.heard.size() == 10 && late.heard.size() == 10);
        relay.kill();
        senders.reset(Route.Fault.DOWN);
        receivers.reset(Route.Fault.DOWN);
        until(() -> buses.stream().noneMatch(MessageBus::connected));
        for (int i = 0; i < 100; i++) sender.publish();

        relay.start();
        until(early.bus::connected);
        senders.set(Route.Fault.NONE);
        sender.awaitHandledBy(early);
        receivers.set(Route.Fault.NONE);
        sender.awaitHandledBy(late);
        early.awaitHandledBy(sender);
        for (Counter each : List.of(early, late)) assertEquals(numbers(0, 110), List.copyOf(each.heard));
        for (Counter each : List.of(sender, early, late))
            assertEquals(List.of(new Gap(Gap.Reason.RECONNECTED, "", "")), List.copyOf(each.gaps));
        assertTrue(log.has("10 messages on test:sync may not have reached the last relay"));
    }

    @Test
    void whatIsPublishedStraightAfterRegisterArrivesEvenIfUnregisterFollowsAtOnce() {
        var game = new Counter(relay.link(), "game");
        MessageBus plugin = builder("plugin").build();
        var left = new CompletableFuture<String>();
        game.bus.onLeave(left::complete);
        plugin.register();
        assertTrue(plugin.publish("n", "0"));
        plugin.unregister();
        assertEquals("plugin", left.join());
        assertEquals(List.of(0), List.copyOf(game.heard));
        assertEquals(List.of(), List.copyOf(game.gaps));
        assertEquals(List.of(), log.lines);
    }

    /** At the relay's default limit this takes longer than unregister waits without progress. */
    @Test
    void allOfTwoHundredThousandPublishesArrive() {
        var hub = new Counter(relay.link(), "hub");
        var game = new Counter(relay.link(), "game");
        var left = new CompletableFuture<String>();
        game.bus.onLeave(left::complete);
        for (int i = 0; i < 200_000; i++) hub.publish();
        hub.bus.unregister();
        assertEquals("hub", left.join());
        assertEquals(200_000, game.heard.size());
        assertTrue(numbers(0, 200_000).equals(new ArrayList<>(game.heard)));
        assertEquals(List.of(), List.copyOf(game.gaps));
        assertEquals(List.of(), log.lines);
    }

    @Test
    void aBystanderIsNotSentWhatIsForAnother() throws Exception {
        Route route = route();
        var bystander = new Counter(route.link(), "bystander");
        var hub = new Counter(relay.link(), "hub");
        var game = new Counter(relay.link(), "game");
        String large = "x".repeat(20_000);
        game.bus.respond("echo", Message::payload);
        assertTrue(hub.bus.send("game", "t", large));
        assertEquals(large, hub.bus.request("game", "echo", large, PATIENCE).join());
        hub.awaitHandledBy(bystander);
        assertTrue(route.inboundBytes.get() < large.length());
    }
}
