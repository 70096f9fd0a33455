package dev.craftbus;

import static dev.craftbus.CacheFixture.awaitFresh;
import static dev.craftbus.CacheFixture.until;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.sqlite.SQLiteDataSource;

/** A plugin on a single server. The tests' folder has no craftbus.properties. */
class AloneTest {
    private final TestLog log = new TestLog();
    private final ExecutorService game = Executors.newSingleThreadExecutor(Daemons.named("game"));
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    private final MessageBus bus = MessageBus.configuredOrAlone("myplugin:sync")
            .logger(log.logger)
            .executor(game)
            .build();

    @BeforeEach
    void register() {
        bus.register().join();
    }

    @AfterEach
    void itHasLoggedOneLine() {
        bus.close();
        game.shutdown();
        assertEquals(1, log.lines.size(), log.lines.toString());
        assertTrue(log.has(
                Path.of("craftbus.properties").toAbsolutePath() + ", so myplugin:sync runs on this server alone"));
    }

    private void see(String event) {
        seen.add(event + " on " + Thread.currentThread().getName());
    }

    @Test
    void itHasNoOtherMemberAndWaitsForNone() {
        try (var another = MessageBus.configuredOrAlone("myplugin:sync")
                .logger(new TestLog().logger)
                .build()) {
            another.register().join();
            assertTrue(bus.publish("t", ""));
            assertEquals(List.of(), bus.members());
            assertEquals(
                    new Replies(Map.of(), List.of()),
                    bus.requestAll("q", "", Duration.ofHours(1)).join());
            assertEquals(
                    CraftbusException.Code.NO_MEMBER,
                    RelayFixture.failure(bus.request("hub", "q", "")).code());
        }
    }

    @Test
    void aCacheFollowsItsOwnSavesAndIsNotDeaf() {
        var rows = new ConcurrentHashMap<String, String>();
        try (var hats = SyncedCache.<String>builder(bus, "hat").load(rows::get).build()) {
            hats.pin("alex");
            hats.update("alex", () -> rows.put("alex", "crown"));
            awaitFresh(hats, "alex", "crown");
            until(() -> bus.member().deafFor("hat", System.nanoTime()) <= 0);
        }
    }

    @Test
    void theDirectoryListsAndReachesItsPlayersOnTheExecutor() throws Exception {
        try (var players = new PlayerDirectory(bus)) {
            players.onJoin(player -> see(player.name() + " joined " + player.serverId()));
            bus.subscribe("msg", message -> see(message.payload()));
            players.add(UUID.randomUUID(), "Alex");
            assertTrue(players.send("alex", "msg", "hello"));
            assertEquals(List.of("Alex joined alone on game", "hello on game"), List.of(seen.take(), seen.take()));
        }
    }

    @Test
    void aLeaseIsHandedOverOnTheExecutor(@TempDir Path folder) throws Exception {
        var database = new SQLiteDataSource();
        database.setUrl("jdbc:sqlite:" + folder.resolve("items.db"));
        var row = new AtomicReference<>("none");
        try (var leases = Leases.<String>builder(bus, database, "items")
                .load((transaction, key) -> row.get())
                .save((transaction, key, items) -> row.set(items))
                .executor(game)
                .build()) {
            leases.acquire("alex").join().source(last -> {
                see("asked");
                return "sword";
            });
            assertEquals("sword", leases.acquire("alex").join().value());
            assertEquals("asked on game", seen.take());
        }
    }
}
