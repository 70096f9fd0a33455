package dev.craftbus;

import static dev.craftbus.CacheFixture.until;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.internal.base.Workers;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** How long a server's stop waits for a relay that does not take its last messages. */
class UnregisterTest extends RelayFixture {
    /** What a bus gives a relay that is linked. A bus that waits for less has not used it. */
    private static final long FULL_PATIENCE_MS = 5000;

    private MessageBus holding(RelayLink link) {
        MessageBus bus = builder(link, "game").build();
        bus.register();
        assertTrue(bus.publish("t", "held"));
        return bus;
    }

    private void assertGivesUpEarly(Runnable unregister) {
        log.lines.clear();
        long began = Workers.now();
        unregister.run();
        long took = Workers.now() - began;
        assertTrue(took < FULL_PATIENCE_MS - 1000, took + " ms");
        assertTrue(log.has("The last 1 message on test:sync may be lost"), log.lines.toString());
    }

    @Test
    void aRelayThatWasNeverReachedGetsOneShortTry() throws Exception {
        relay.kill();
        assertGivesUpEarly(holding(relay.link())::close);
        try (var silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            var link = RelayLink.to("ws://127.0.0.1:" + silent.getLocalPort(), TestRelay.TOKEN);
            assertGivesUpEarly(holding(link)::unregister);
        }
    }

    @Test
    void soDoesARelayThatWentAwayLongAgo() throws Exception {
        MessageBus bus = join(builder("game"));
        relay.kill();
        until(() -> !bus.connected());
        bus.publish("t", "held");
        Thread.sleep(FULL_PATIENCE_MS);
        assertGivesUpEarly(bus::unregister);
    }

    @Test
    void aLimitEndsTheWaitForALinkedRelayAndForAHandler() throws Exception {
        Route route = route();
        MessageBus bus = join(builder(route.link(), "game"));
        var running = new CountDownLatch(1);
        bus.respond("q", request -> {
            running.countDown();
            Thread.sleep(PATIENCE.toMillis());
            return "";
        });
        bus.request("game", "q", "", PATIENCE);
        running.await();
        route.set(Route.Fault.SWALLOWS_ALL);
        bus.publish("t", "held");
        assertGivesUpEarly(() -> bus.unregister(Duration.ofMillis(50)));
    }

    @Test
    void aLongLimitWaitsForARelayThatComesLate() throws Exception {
        var heard = new CompletableFuture<String>();
        join(builder("hub")).subscribe("t", message -> heard.complete(message.payload()));
        Route route = route();
        route.set(Route.Fault.DOWN);
        CompletableFuture.delayedExecutor(2500, TimeUnit.MILLISECONDS, Runnable::run)
                .execute(() -> route.set(Route.Fault.NONE));
        holding(route.link()).unregister(PATIENCE);
        assertEquals("held", heard.get());
    }
}
