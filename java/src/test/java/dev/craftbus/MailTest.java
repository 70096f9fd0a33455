package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** When a lease gets its letters, and which save stores what. A letter's payload is added to the player's items. */
class MailTest extends LeaseFixture {
    private static final long NO_CHECKS_MS = 3_600_000;
    private final BlockingQueue<String> got = new LinkedBlockingQueue<>();

    private Server withoutChecks(String id) {
        return new Server(relay.link(), id, NEVER_MS, NO_CHECKS_MS);
    }

    private Server quick(String id) {
        return new Server(relay.link(), id, NEVER_MS, 20);
    }

    private Lease.MailHandler adding(Lease<String> lease) {
        return letter -> {
            lease.value(lease.value() + " " + letter.payload());
            return got.add(letter.payload());
        };
    }

    private Lease<String> listening(Server server) {
        Lease<String> lease = server.acquire();
        lease.receive(adding(lease));
        return lease;
    }

    private void insert(String key, String id, String payload) throws SQLException {
        query("INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('items', '%s', '%s', '%s')"
                .formatted(key, id, payload));
    }

    private String waiting() throws SQLException {
        return query("SELECT coalesce(group_concat(payload, ' '), '') FROM craftbus_mail WHERE done_at IS NULL");
    }

    private void awaitStored(String items) throws Exception {
        until(() -> items.equals(stored("alex")));
    }

    @Test
    void aPostReachesItsOwnerWithoutACheckOnTheGamesThreadAndIsSavedUnasked() throws Exception {
        Server hub = withoutChecks("hub"), game = withoutChecks("game");
        game.leases.post("ALEX", "first").join();
        hub.acquire().release().join();
        game.leases.post("alex", "offline").join();
        Lease<String> lease = hub.acquire();
        var threads = new CopyOnWriteArrayList<String>();
        lease.receive(letter ->
                threads.add(Thread.currentThread().getName()) && adding(lease).apply(letter));
        awaitStored("none first offline");
        game.leases.post("alex", "online", "order-1").join();
        game.leases.post("alex", "repeat", "order-1").join();
        awaitStored("none first offline online");
        hub.leases.post("alex", "own").join();
        awaitStored("none first offline online own");
        assertEquals("", waiting());
        assertEquals(List.of("game"), threads.stream().distinct().toList());
    }

    @Test
    void aPostDuringASwitchReachesTheNewServerWithoutACheck() throws Exception {
        Server hub = withoutChecks("hub"), game = withoutChecks("game");
        hub.acquire();
        CompletableFuture<Void> stall = hub.stall();
        var next = game.leases.acquire("alex");
        until(() -> row().equals("hub 1 2"));
        game.leases.post("alex", "sword").join();
        stall.complete(null);
        next.join().receive(adding(next.join()));
        awaitStored("none sword");
    }

    @Test
    void anInsertInAnySpellingArrivesOnceAndInOrder() throws Exception {
        String uuid = "069a79f4-44e9-4726-a5be-fca90e38aaf5";
        Lease<String> lease = quick("hub").leases.acquire(uuid).join();
        lease.receive(adding(lease));
        insert("069A79F444E94726A5BEFCA90E38AAF5", "b", "sword");
        insert(uuid, "b", "repeat");
        insert(uuid, "a", "Zoë");
        until(() -> "none sword Zoë".equals(stored(uuid)));
        for (String payload : List.of("", "😀"))
            server("bot" + payload.length()).leases.post(uuid, payload).join();
        until(() -> "none sword Zoë  😀".equals(stored(uuid)));
    }

    @Test
    void aBacklogArrivesInOrderAndOldLettersAreDeleted() throws Exception {
        Server hub = withoutChecks("hub");
        List<String> payloads =
                IntStream.range(0, 1500).mapToObj(String::valueOf).toList();
        payloads.stream()
                .map(payload -> hub.leases.post("sam", payload))
                .toList()
                .forEach(CompletableFuture::join);
        query(
                "UPDATE craftbus_mail SET done_at = datetime('now', CASE WHEN payload = '0' THEN '-30 days' ELSE '-32 days' END)");
        payloads.stream()
                .map(payload -> hub.leases.post("alex", payload))
                .toList()
                .forEach(CompletableFuture::join);
        listening(hub);
        awaitStored("none " + String.join(" ", payloads));
        assertEquals(8, hub.saved.size());
        until(() ->
                query("SELECT count(*) FROM craftbus_mail WHERE `key` = 'sam'").equals("1"));
    }

    @Test
    void aSaveMarksOnlyTheLettersInItsSnapshot() throws Exception {
        Server hub = withoutChecks("hub");
        Lease<String> lease = listening(hub);
        var connected = new CompletableFuture<Void>();
        var isRead = new CompletableFuture<Void>();
        Executor game = task -> {
            isRead.complete(null);
            hub.main.execute(task);
        };
        lease.source(game, last -> lease.value());
        CompletableFuture<Void> stall = hub.stall();
        hub.leases.post("alex", "sword").join();
        var seen = new CopyOnWriteArrayList<String>();
        hub.onSave = () -> {
            stall.complete(null);
            if (connected.complete(null)) got.take();
        };
        hub.onCommitted = () -> seen.add(stored("alex") + ", waiting: " + waiting());
        isRead.join();
        lease.save();
        until(() -> seen.size() == 2);
        assertEquals(List.of("none, waiting: sword", "none sword, waiting: "), seen);
    }

    @Test
    void aSnapshotOnAnotherThreadWaitsForTheHandlerAndNoLetterFollowsTheLast() throws Exception {
        Server hub = withoutChecks("hub");
        for (String payload : List.of("sword", "shield"))
            hub.leases.post("alex", payload).join();
        Lease<String> lease = hub.acquire();
        var resumed = new CompletableFuture<Boolean>();
        lease.receive(letter -> adding(lease).apply(letter) && resumed.join());
        got.take();
        var released = lease.release();
        resumed.complete(true);
        released.join();
        assertEquals("none sword", stored("alex"));
        assertEquals("shield", waiting());
        assertEquals(List.of(), List.copyOf(got));
        assertEquals(
                Code.LEASE_LOST,
                assertThrows(CraftbusException.class, () -> lease.post("sam", "1"))
                        .code());
    }

    @Test
    void aHandlerWaitsForASnapshotOnAnotherThread() throws Exception {
        Server hub = withoutChecks("hub");
        Lease<String> lease = hub.acquire();
        var steps = new CopyOnWriteArrayList<String>();
        var tasks = new LinkedBlockingQueue<Runnable>();
        lease.source(tasks::add, last -> {
            if (!steps.isEmpty()) return lease.value();
            hub.leases.post("alex", "sword").join();
            CompletableFuture.runAsync(tasks.take()).join();
            steps.add("snapshot");
            return lease.value();
        });
        lease.receive(letter -> steps.add("handler"));
        lease.save().join();
        while (steps.size() < 2) tasks.take().run();
        assertEquals(List.of("snapshot", "handler"), steps);
    }

    @Test
    void aHandlerMayCloseTheLeases() throws Exception {
        Server hub = withoutChecks("hub");
        hub.leases.post("alex", "sword").join();
        Lease<String> lease = hub.acquire();
        lease.receive(letter -> {
            adding(lease).apply(letter);
            hub.leases.close();
            return true;
        });
        assertEquals(Lease.Reason.RELEASED, lease.ended().join().reason());
        assertEquals("none sword", stored("alex"));
        assertEquals("", waiting());
    }

    @Test
    void lettersFollowTheSourceToItsExecutorFromOneThatDropsThem() throws Exception {
        Server hub = withoutChecks("hub");
        hub.leases.post("alex", "sword").join();
        Lease<String> lease = hub.acquire();
        var dropped = new CompletableFuture<Runnable>();
        lease.source(dropped::complete, last -> lease.value());
        lease.receive(adding(lease));
        dropped.join();
        lease.source(last -> lease.value());
        awaitStored("none sword");
    }

    @Test
    void anExecutorThatDropsTasksIsNotAskedAgainOnceItsLeaseHasEnded() throws Exception {
        Server hub = withoutChecks("hub");
        var asked = new LinkedBlockingQueue<String>();
        for (String key : List.of("quits", "stays")) {
            hub.leases.post(key, "sword").join();
            Lease<String> lease = hub.leases.acquire(key).join();
            lease.source(task -> asked.add(key), last -> lease.value());
            lease.receive(adding(lease));
            assertEquals(key, asked.take());
            if (key.equals("stays")) continue;
            lease.release().join();
            asked.clear();
        }
        assertEquals("stays", asked.take());
    }

    @Test
    void aLetterThatIsLeftOrThrownOnHoldsUpNoOther() throws Exception {
        Server hub = quick("hub");
        for (String payload : List.of("poison", "large", "withdrawn", "small"))
            hub.leases.post("alex", payload, payload).join();
        Lease<String> lease = hub.acquire();
        var left = new CopyOnWriteArrayList<String>();
        lease.receive(letter -> {
            if (letter.id().equals("poison")) throw new AssertionError("no such item");
            if (letter.id().equals("small")) return adding(lease).apply(letter);
            left.add(letter.payload());
            return false;
        });
        awaitStored("none small");
        query("DELETE FROM craftbus_mail WHERE id = 'withdrawn'");
        insert("alex", "small-too", "late");
        until(() -> left.contains("late"));
        hub.main.submit(() -> lease.receive(adding(lease))).get();
        until(() -> waiting().isEmpty());
        assertEquals(
                List.of("large", "late", "poison", "small"),
                got.stream().sorted().toList());
        assertEquals(
                List.of(
                        "The handler of the letter poison for the items of alex failed. The letter waits for the next lease"),
                log.lines);
    }

    @Test
    void aSaveThatFailsAfterALetterIsTriedAgainBeforeAnyOtherLetter() throws Exception {
        Server hub = quick("hub");
        hub.onSave = failing("disk full");
        hub.leases.post("alex", "sword").join();
        listening(hub);
        assertEquals("sword", got.take());
        hub.leases.post("alex", "shield").join();
        until(() -> log.lines.size() >= 3);
        assertEquals(List.of(), List.copyOf(got));
        hub.onSave = () -> {};
        awaitStored("none sword shield");
    }

    @Test
    void aPaymentIsStoredByTheNextSaveAndOnlyOnceIfItsAnswerIsLost() throws Exception {
        Server hub = withoutChecks("hub"), game = withoutChecks("game");
        listening(game);
        Lease<String> payer = hub.leases.acquire("sam").join();
        payer.post("Alex", "coin");
        hub.onSave = failing("disk full");
        assertTrue(payer.save().handle((saved, error) -> error != null).join());
        assertEquals("", waiting());
        hub.onSave = () -> {};
        hub.onCommitted = failing("reset");
        assertTrue(payer.save().handle((saved, error) -> error != null).join());
        hub.onCommitted = () -> {};
        payer.release().join();
        awaitStored("none coin");
        assertEquals("1", query("SELECT count(*) FROM craftbus_mail"));
    }

    @Test
    void aPostIsTriedAgainIsWaitedForByCloseAndSaysIfItFails() throws Exception {
        Server hub = withoutChecks("hub");
        hub.onConnect = failing("refused");
        assertEquals(Code.SAVE_UNKNOWN, failure(hub.leases.post("alex", "lost")).code());
        assertTrue(log.has("may or may not have been stored: refused"));
        var tries = new AtomicInteger();
        hub.onConnect = () -> {
            if (tries.incrementAndGet() == 1) failing("refused").run();
        };
        hub.leases.post("alex", "sword");
        hub.leases.close();
        assertEquals("sword", waiting());
        assertEquals(Code.CLOSED, failure(hub.leases.post("alex", "late")).code());
    }

    @Test
    void badLettersAndTooManyAreRefused() {
        Server hub = withoutChecks("hub");
        Lease<String> lease = hub.acquire();
        for (String payload : new String[] {null, "\ud800", "é".repeat(32_768)})
            assertThrows(IllegalArgumentException.class, () -> hub.leases.post("alex", payload));
        assertThrows(IllegalArgumentException.class, () -> hub.leases.post("alex", "1", ""));
        for (int posts = 0; posts < 10_000; posts++) lease.post("sam", "1");
        assertEquals(
                "10000 letters are already waiting for this lease's next save",
                assertThrows(CraftbusException.class, () -> lease.post("sam", "1"))
                        .getMessage());
    }
}
