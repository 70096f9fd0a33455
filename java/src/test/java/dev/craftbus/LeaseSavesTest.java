package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease.Reason;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;

/** What a lease says of saves that fail, are refused, or get no answer. */
class LeaseSavesTest extends LeaseFixture {
    @Test
    void aFinalSaveThatFailsIsRetriedAndNobodyIsGivenTheOlderData() throws Exception {
        Server hub = server("hub", 300), game = server("game");
        Lease<String> lease = hub.acquire();
        lease.value("sword");
        hub.onSave = failing("disk full");
        assertEquals(
                "The final save of the items of alex failed: disk full",
                failure(lease.release()).getMessage());
        var next = game.leases.acquire("alex");
        awaitStalled(1);
        hub.onSave = () -> {};
        assertEquals(new Lease.End(Reason.RELEASED, null), lease.ended().join());
        assertEquals("sword", next.join().value());
    }

    @Test
    void aSourceThatKeepsFailingHoldsTheLeaseUntilAnAdminFreesTheRow() throws Exception {
        Lease<String> lease = server("hub", 300).acquire();
        lease.source(last -> {
            throw new IllegalStateException("no such player");
        });
        assertEquals(Code.SAVE_FAILED, failure(lease.release()).code());
        query("UPDATE craftbus_leases SET owner = NULL");
        assertEquals(Reason.LOST, lease.ended().join().reason());
    }

    @Test
    void anAutosaveThatFailsIsLogged() {
        Server hub = server("hub");
        Lease<String> lease = hub.acquire();
        hub.onSave = failing("Data too long");
        assertThrows(CompletionException.class, lease.save()::join);
        hub.onSave = () -> {};
        assertEquals(List.of("A save of the items of alex failed"), log.lines);
    }

    @Test
    void aSaveIsRefusedOnceTheRowHasALaterTokenOrHasBeenFreed() throws Exception {
        Server hub = server("hub");
        for (String change : List.of("owner = NULL", "token = token + 1")) {
            for (boolean last : List.of(false, true)) {
                Lease<String> lease = hub.leases.acquire(change + last).join();
                query("UPDATE craftbus_leases SET " + change);
                assertEquals(
                        Code.LEASE_LOST,
                        failure(last ? lease.release() : lease.save()).code(),
                        lease.key());
            }
        }
        assertEquals(List.of(), hub.saved);
    }

    @Test
    void aFinalSaveWhoseAnswerIsLostIsReportedAsSavedAndIsNotWrittenTwice() {
        Server hub = server("hub");
        Lease<String> lease = hub.acquire();
        loseNextCommit(hub, () -> {});
        lease.release().join();
        assertEquals(List.of("none"), hub.saved);
        assertTrue(log.has("Trying again"));
    }

    @Test
    void itIsReportedAsUnknownIfAnotherServerHasTakenTheLeaseByThen() {
        Server hub = server("hub"), game = server("game");
        Lease<String> lease = hub.acquire();
        lease.value("sword");
        var next = new CompletableFuture<Lease<String>>();
        loseNextCommit(hub, () -> next.complete(game.acquire()));
        assertEquals(Code.SAVE_UNKNOWN, failure(lease.release()).code());
        assertEquals(Reason.UNKNOWN, lease.ended().join().reason());
        assertEquals("sword", next.join().value());
    }

    @Test
    void aTakeWhoseAnswerIsLostLeavesTheLeaseFree() throws Exception {
        Server hub = server("hub");
        loseNextCommit(hub, () -> {});
        assertThrows(CompletionException.class, hub::acquire);
        assertEquals("1 1", row());
    }

    private static void loseNextCommit(Server server, Step meanwhile) {
        var isLost = new AtomicBoolean();
        server.onCommitted = () -> {
            if (isLost.getAndSet(true)) return;
            meanwhile.run();
            failing("reset").run();
        };
    }
}
