package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease.Reason;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.sqlite.SQLiteDataSource;

class LeasesTest extends LeaseFixture {
    @Test
    void theOwnerSavesBeforeTheNewcomerLoadsAndCanThenSaveNoMore() throws Exception {
        Lease<String> old = server("hub").acquire();
        var asked = new CopyOnWriteArrayList<String>();
        Lease.Source<String> source = last -> {
            asked.add(last + " on " + Thread.currentThread().getName());
            return "sword";
        };
        old.source(source);
        old.save().join();
        Lease<String> lease = server("game").acquire();
        assertEquals("sword", lease.value());
        assertEquals(new Lease.End(Reason.HANDED_OVER, null), old.ended().join());
        assertEquals(Code.LEASE_LOST, failure(old.save()).code());
        old.release().join();
        old.source(source);
        String here = Thread.currentThread().getName();
        assertEquals(List.of("false on " + here, "true on game", "true on " + here), asked);

        lease.value("shield");
        lease.release().join();
        assertEquals(List.of("shield", "2 2"), List.of(stored("alex"), row()));
        assertFalse(log.has("items"));
    }

    @Test
    void aSourceWithItsOwnExecutorIsAskedThereEvenIfTheHandOverBeganBeforeIt() throws Exception {
        Server hub = server("hub"), game = server("game");
        ExecutorService region = Executors.newSingleThreadExecutor(Daemons.named("region"));
        Lease.Source<String> source = last -> "from " + Thread.currentThread().getName();
        hub.leases.acquire("sam").join().source(region, source);
        Lease<String> late = hub.acquire();
        var stalled = hub.stall();
        assertEquals("from region", game.leases.acquire("sam").join().value());

        var busy = new CompletableFuture<Void>();
        region.execute(busy::join);
        var next = game.leases.acquire("alex");
        until(() -> !query("SELECT stalled FROM craftbus_lease_answers WHERE key = 'alex'")
                .equals("0"));
        late.source(region, source);
        stalled.complete(null);
        int answers = Integer.parseInt(query("SELECT sum(stalled) FROM craftbus_lease_answers"));
        until(() -> next.isDone()
                || Integer.parseInt(query("SELECT sum(stalled) FROM craftbus_lease_answers")) > answers + 1);
        busy.complete(null);
        assertEquals("from region", next.join().value());
        region.shutdown();
    }

    @Test
    void twoSpellingsOfAKeyAreOneLeaseAlsoOnOneServer() {
        Leases<String> leases = server("hub").leases;
        Lease<String> old =
                leases.acquire("069a79f4-44e9-4726-a5be-fca90e38aaf5").join();
        leases.acquire("069A79F444E94726A5BEFCA90E38AAF5").join();
        assertEquals(Reason.HANDED_OVER, old.ended().join().reason());
    }

    @Test
    void aSlowAutosaveLandsBeforeTheFinalOneAndSavesThatWaitShareATurn() {
        Server hub = server("hub");
        Lease<String> lease = hub.acquire();
        var slow = new CompletableFuture<Void>();
        var inside = new CompletableFuture<Void>();
        hub.onSave = () -> {
            inside.complete(null);
            slow.join();
        };
        var saves = new ArrayList<CompletableFuture<Void>>();
        for (String item : List.of("first", "second", "third", "final")) {
            lease.value(item);
            saves.add(item.equals("final") ? lease.release() : lease.save());
            inside.join();
        }
        var next = server("game").leases.acquire("alex");
        slow.complete(null);
        saves.forEach(CompletableFuture::join);
        assertEquals("final", next.join().value());
        assertEquals(List.of("first", "third", "final"), hub.saved);
    }

    @Test
    void aLoadThatFailsOrWhosePlayerQuitsLeavesNothingToSave() throws Exception {
        Server hub = server("hub");
        hub.onLoad = failing("bad row");
        assertEquals(
                "bad row",
                assertThrows(CompletionException.class, hub::acquire).getCause().getMessage());

        var duringLoad = new CompletableFuture<CompletableFuture<?>>();
        hub.onLoad = () -> duringLoad.join().cancel(false);
        duringLoad.complete(hub.leases.acquire("alex"));
        until(duringLoad.join()::isCancelled);

        var afterCommit = new CompletableFuture<CompletableFuture<?>>();
        hub.onLoad = () -> hub.onCommitted = () -> afterCommit.join().cancel(false);
        afterCommit.complete(hub.leases.acquire("alex"));
        until(() -> "3 3".equals(row()));
        server("game").acquire();
        assertEquals(List.of(), hub.saved);
        assertFalse(log.has("Took"));
    }

    @Test
    void inADoubleSwitchTheLaterNewcomerWins() throws Exception {
        Server hub = server("hub");
        Server game = server("game");
        hub.acquire().value("sword");
        var slow = hub.stall();
        var overtaken = game.leases.acquire("alex");
        until(() -> row().equals("hub 1 2"));
        var latest = server("third").leases.acquire("alex");
        assertEquals(Code.LEASE_LOST, failure(overtaken).code());
        slow.complete(null);
        assertEquals(List.of("sword", 0, "third 3 3"), List.of(latest.join().value(), game.loads.get(), row()));
    }

    @Test
    void closeOnAnInterruptedGameThreadTakesTheSnapshotsThatAreQueuedBehindIt() throws Exception {
        // Tests run side by side, and this one looks for its server's threads by name.
        Server hub = server("closing");
        Server game = server("game");
        var asked = new AtomicInteger();
        hub.acquire().source(last -> {
            if (asked.incrementAndGet() == 1) failing("not yet").run();
            return "sword from " + Thread.currentThread().getName();
        });
        hub.leases.acquire("sam").join().value("shield");
        var stalled = hub.stall();
        var staysInterrupted = hub.main.submit(() -> {
            Thread.currentThread().interrupt();
            hub.leases.close();
            return Thread.interrupted();
        });
        var next = game.leases.acquire("alex");
        until(() -> query("SELECT max(ticket) FROM craftbus_leases").equals("2"));
        awaitStalled(1);
        stalled.complete(null);
        assertTrue(staysInterrupted.get());
        assertEquals(List.of("sword from game", "shield"), List.of(stored("alex"), stored("sam")));
        assertEquals("sword from game", next.join().value());
        assertEquals(Code.CLOSED, failure(hub.leases.acquire("alex")).code());
        until(() -> Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().startsWith("craftbus-closing-items")));
    }

    @Test
    void closeAbortsWhatIsBeingAcquiredAndThrowsIfALeaseCouldNotBeSaved() {
        Server hub = server("hub", 200);
        Server game = server("game");
        Lease<String> lease = hub.acquire();
        hub.onSave = failing("disk full");
        var waiting = game.leases.acquire("alex");
        game.leases.close();
        assertEquals(Code.CLOSED, failure(waiting).code());
        assertEquals(
                Code.SAVE_FAILED,
                assertThrows(CraftbusException.class, hub.leases::close).code());
        assertEquals("disk full", lease.ended().join().error().getMessage());
    }

    @Test
    void badArgumentsAreNamed() {
        Server hub = server("hub");
        var source = new SQLiteDataSource();
        assertThrows(IllegalArgumentException.class, () -> Leases.builder(hub.bus, source, "My Items"));
        var builder = Leases.builder(hub.bus, source, "hats");
        assertThrows(IllegalArgumentException.class, () -> builder.takeOverAfter(Duration.ZERO));
        assertThrows(IllegalArgumentException.class, () -> builder.checkEvery(Duration.ZERO));
        assertThrows(IllegalStateException.class, builder::build);
        for (String key : Arrays.asList(null, "", "é".repeat(128), "\ud800"))
            assertThrows(IllegalArgumentException.class, () -> hub.leases.acquire(key));
    }
}
