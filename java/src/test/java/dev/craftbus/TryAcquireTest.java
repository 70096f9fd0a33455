package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class TryAcquireTest extends LeaseFixture {
    @Test
    void anOwnerIsLeftInPeaceAndAFreeLeaseIsGivenToOneServer() throws Exception {
        Server hub = server("hub"), game = server("game");
        Lease<String> lease = hub.acquire();
        for (Server server : List.of(hub, game))
            assertEquals(Optional.empty(), server.leases.tryAcquire("ALEX").join());
        assertEquals("hub 1 1", row());
        lease.value("sword");
        lease.release().join();
        var attempts = List.of(hub.leases.tryAcquire("alex"), game.leases.tryAcquire("alex"));
        List<Lease<String>> given =
                attempts.stream().flatMap(attempt -> attempt.join().stream()).toList();
        assertEquals(List.of("sword"), given.stream().map(Lease::value).toList());
        given.get(0).value("edited");
        assertEquals("edited", hub.acquire().value());
    }

    @Test
    void anOwnerThatIsOffTheBusAnswersInTheTableWhileItsGameIsStalled() {
        Server hub = server("hub"), game = server("game");
        Lease<String> lease = hub.acquire();
        hub.bus.unregister();
        CompletableFuture<Void> stall = hub.stall();
        assertEquals(Optional.empty(), game.leases.tryAcquire("alex").join());
        stall.complete(null);
        assertTrue(lease.held());
    }

    @Test
    void aDeadOwnersLeaseAndOneWithAnAbandonedTicketAreGiven() throws Exception {
        Server game = server("game");
        assertEquals("none", game.leases.tryAcquire("new").join().orElseThrow().value());
        query("INSERT INTO craftbus_leases VALUES ('items', 'alex', 'game', 4, 4), ('items', 'sam', NULL, 4, 5)");
        var attempts = List.of(game.leases.tryAcquire("alex"), game.leases.tryAcquire("sam"));
        for (var attempt : attempts) assertTrue(attempt.join().orElseThrow().held());
        assertEquals(
                List.of("Took the items of alex over from game, which had not let go. What it had not saved is lost"),
                log.lines);
    }

    @Test
    void aLoginThatWaitsForASilentOwnerIsNotOvertaken() throws Exception {
        Server hub = server("hub"), game = server("game", 1);
        hub.leases.post("makes the tables", "").join();
        query("INSERT INTO craftbus_leases VALUES ('items', 'alex', 'frozen', 4, 4)");
        hub.bus.unregister();
        var login = hub.leases.acquire("alex");
        until(() -> row().equals("frozen 4 5"));
        assertEquals(Optional.empty(), game.leases.tryAcquire("alex").join());
        query("UPDATE craftbus_leases SET owner = NULL");
        assertTrue(login.join().held());
    }
}
