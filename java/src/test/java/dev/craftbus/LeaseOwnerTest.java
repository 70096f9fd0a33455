package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease.Reason;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Which owners are waited for, and which are taken over. */
class LeaseOwnerTest extends LeaseFixture {
    /** By this answer, an owner that had been silent would have been taken over. */
    private static final int PAST_DEAD = 4;

    private static List<CompletableFuture<Lease<String>>> acquireAll(Server server, int count) {
        return IntStream.range(0, count)
                .mapToObj(at -> server.leases.acquire("p" + at))
                .toList();
    }

    private static Set<String> valuesOf(List<CompletableFuture<Lease<String>>> leases) {
        return leases.stream().map(lease -> lease.join().value()).collect(Collectors.toSet());
    }

    @Test
    void withTheRelayDownTheHandOverGoesThroughTheTable() throws Exception {
        server("hub").acquire().value("sword");
        Server game = server("game");
        relay.kill();
        assertEquals("sword", game.acquire().value());
        relay.start();
    }

    @Test
    void anOwnerWhoseLinkIsCutAndWhoseGameHasStalledIsWaitedFor() throws Exception {
        Route route = route();
        Server hub = new Server(route.link(), "hub", 300);
        hub.acquire().value("sword");
        var stalled = hub.stall();
        route.reset(Route.Fault.DOWN);
        var next = server("game", 300).leases.acquire("alex");
        awaitStalled(PAST_DEAD);
        stalled.complete(null);
        assertEquals("sword", next.join().value());
        route.set(Route.Fault.NONE);
    }

    @Test
    void aGameThatStaysStalledFailsTheNewcomerAndKeepsItsData() {
        Server hub = server("hub");
        Server game = server("game", 300);
        hub.acquire().value("sword");
        var stalled = hub.stall();
        CraftbusException refusal = failure(game.leases.acquire("alex"));
        stalled.complete(null);
        assertEquals(Code.SAVE_FAILED, refusal.code());
        assertTrue(refusal.getMessage().startsWith("hub has not saved the items of alex"), refusal.getMessage());
        assertEquals("sword", game.acquire().value());
    }

    @Test
    void aLiveServerWithTheOwnersIdCannotGiveItsLeasesAwayOrTakeThem() {
        Server hub = server("hub"), twin = server("hub"), game = server("game");
        acquireAll(hub, 20).forEach(lease -> lease.join().value("sword"));
        hub.acquire().value("sword");
        assertEquals(Set.of("sword"), valuesOf(acquireAll(game, 20)));
        assertEquals("sword", twin.acquire().value());
    }

    @Test
    void anOwnerWithNoConnectionAndAStalledGameAnswersOverTheBus() {
        Server hub = server("hub");
        Server game = server("game", 300);
        hub.acquire().value("sword");
        var stalled = hub.stall();
        hub.onConnect = stalled::join;
        CompletableFuture<?> first = game.leases.acquire("alex").whenComplete((lease, error) -> stalled.complete(null));
        assertEquals(Code.SAVE_FAILED, failure(first).code());
        assertEquals("sword", game.acquire().value());
    }

    @Test
    void anOwnerThatHasDiedIsTakenOverWithoutTheWaitAndHasItsLateSaveRefused() throws Exception {
        Server hub = server("hub");
        Lease<String> old = hub.acquire();
        old.value("late");
        var frozen = new CompletableFuture<Void>();
        hub.onConnect = frozen::join;
        hub.bus.unregister();
        server("game").acquire().save().join();
        frozen.complete(null);
        assertTrue(log.has("Took the items of alex over from hub"));
        assertEquals(Reason.LOST, old.ended().join().reason());
        assertEquals(Code.LEASE_LOST, failure(old.release()).code());
        assertEquals(List.of("none", List.of()), List.of(stored("alex"), hub.saved));
    }

    @Test
    void aNewcomerWaitsForAsLongAsTheCheckEveryOfTheOwnerNeeds() {
        Server game = server("game", 300);
        Server hub = new Server(relay.link(), "hub", NEVER_MS, 5000);
        hub.acquire().value("sword");
        hub.bus.unregister();
        assertEquals("sword", game.acquire().value());
    }

    @Test
    void aDatabaseThatBlocksWritesDoesNotPassForTheDeathOfAnOwner() throws Exception {
        Server hub = server("hub"), game = server("game", 300);
        hub.acquire().value("sword");
        hub.bus.unregister();
        var outage = new CompletableFuture<Void>();
        hub.onConnect = outage::join;
        var next = game.leases.acquire("alex");
        until(() -> row().equals("hub 1 2"));
        // The owner is the slower to find the database again.
        query("BEGIN IMMEDIATE", () -> Thread.sleep(3000));
        Thread.sleep(300);
        outage.complete(null);
        assertEquals("sword", next.join().value());
    }

    @Test
    void closeOnTheThreadThatRunsTheBusSavesEveryoneForTheirNewcomers() throws Exception {
        Server hub = server("hub"), game = server("game", 10_000);
        acquireAll(hub, 500).forEach(lease -> lease.join().value("sword"));
        var asked = hub.stall();
        var closed = hub.main.submit(hub.leases::close);
        var arrivals = acquireAll(game, 500);
        awaitStalled(500 * PAST_DEAD);
        asked.complete(null);
        closed.get();
        assertEquals(Set.of("sword"), valuesOf(arrivals));
        assertFalse(log.has("Took"));
    }
}
