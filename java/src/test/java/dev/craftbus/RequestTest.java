package dev.craftbus;

import static dev.craftbus.CacheFixture.until;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;

/** Requests that cannot be answered, on the real relay. */
class RequestTest extends RelayFixture {
    @Test
    void aRequestToAMemberThatIsAbsentFailsAtOnce() {
        MessageBus hub = join(builder("hub"));
        CraftbusException unknown = failure(hub.request("lobby", "q", "", PATIENCE));
        assertEquals(Code.NO_MEMBER, unknown.code());
        assertTrue(unknown.provisional(), "The relay has only just started");
        var left = new CompletableFuture<String>();
        hub.onLeave(left::complete);
        join(builder("game")).unregister();
        assertEquals("game", left.join());
        CraftbusException gone = failure(hub.request("game", "q", "", PATIENCE));
        assertEquals(Code.NO_MEMBER, gone.code());
        assertFalse(gone.provisional());
    }

    @Test
    void requestsToAMemberThatDiesEndWithIt() throws Exception {
        Route route = route();
        MessageBus hub = join(builder("hub"));
        MessageBus untracked = join(builder("untracked").track(false));
        MessageBus lobby = join(builder("lobby"));
        MessageBus game = join(builder(route.link(), "game"));
        var asked = new CountDownLatch(3);
        lobby.respond("q", request -> "here");
        game.respondAsync("q", request -> {
            asked.countDown();
            return new CompletableFuture<>();
        });
        until(() -> hub.members().equals(List.of("game", "lobby")));
        var replies = List.of(hub.request("game", "q", "", PATIENCE), untracked.request("game", "q", "", PATIENCE));
        var all = hub.requestAll("q", "", Duration.ofHours(1));
        asked.await();
        route.reset(Route.Fault.DOWN);
        for (var reply : replies) assertEquals(Code.MEMBER_LEFT, failure(reply).code());
        assertEquals(new Replies(Map.of("lobby", "here"), List.of("game")), all.get());

        until(() -> hub.members().equals(List.of("lobby")));
        assertEquals(
                new Replies(Map.of("lobby", "here"), List.of()),
                hub.requestAll("q", "", Duration.ofHours(1)).get());
    }

    @Test
    void aRequestWaitsThroughARestartUnlessItsCallerGivesUp() throws Exception {
        MessageBus hub = join(builder("hub"));
        MessageBus game = join(builder("game"));
        List<String> handled = new CopyOnWriteArrayList<>();
        game.respond("q", request -> "" + handled.add(request.payload()));
        relay.stop();
        until(() -> !hub.connected());
        assertEquals(
                Code.TIMEOUT,
                failure(hub.request("game", "q", "timed out", Duration.ofMillis(20)))
                        .code());
        hub.request("game", "q", "cancelled", PATIENCE).cancel(false);
        var wanted = hub.request("game", "q", "wanted", PATIENCE);
        relay.start();
        assertEquals("true", wanted.join());
        assertEquals(List.of("wanted"), handled);
    }
}
