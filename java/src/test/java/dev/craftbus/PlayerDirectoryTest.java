package dev.craftbus;

import static dev.craftbus.CacheFixture.until;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.PlayerDirectory.Player;
import dev.craftbus.internal.bus.Watcher;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class PlayerDirectoryTest extends RelayFixture {
    private static final UUID NOTCH = UUID.fromString("069a79f4-44e9-4726-a5be-fca90e38aaf5");
    private static final String NOTES = "craftbus.players";
    private static final String CHANGE = "{\"op\":\"change\",\"run\":\"r\",\"version\":1,\"rows\":[%s]}";

    private final List<Server> servers = new ArrayList<>();

    private final class Server {
        final BlockingQueue<String> events = new LinkedBlockingQueue<>();
        final MessageBus bus;
        final PlayerDirectory players;

        /** Not registered yet. */
        Server(MessageBus.Builder builder) {
            bus = builder.build();
            players = new PlayerDirectory(bus);
            players.onJoin(player -> events.add("join " + place(player)));
            players.onMove(move -> events.add("move " + place(move.player()) + " from " + move.from()));
            players.onLeave(player -> events.add("leave " + place(player)));
            buses.add(bus);
            servers.add(this);
        }

        Server start() {
            bus.register().join();
            return this;
        }

        void sees(String... expected) throws InterruptedException {
            for (String event : expected) assertEquals(event, events.take());
        }

        void lists(String... expected) {
            until(() -> places().equals(List.of(expected)), () -> bus.serverId() + " lists " + places());
        }

        private List<String> places() {
            return players.list().stream()
                    .map(PlayerDirectoryTest::place)
                    .sorted()
                    .toList();
        }
    }

    private static String place(Player player) {
        return player.name() + " " + player.serverId();
    }

    private Server server(String id) {
        return new Server(builder(id)).start();
    }

    @AfterEach
    void closeDirectories() {
        servers.forEach(server -> server.players.close());
    }

    @Test
    void aPlayerIsFoundInAnySpellingAndASwitchIsOneMove() throws Exception {
        Server hub = server("hub"), game = server("game"), bot = server("bot");
        String bare = NOTCH.toString().replace("-", "").toUpperCase(Locale.ROOT);
        Runnable quitHub = hub.players.add(NOTCH, "Notch");
        var onHub = Optional.of(new Player(NOTCH.toString(), "Notch", "hub"));
        assertEquals(onHub, hub.players.find(NOTCH));
        for (Server each : servers) each.sees("join Notch hub");
        for (String spelling : List.of("notch", "NOTCH", bare)) assertEquals(onHub, bot.players.find(spelling));

        Runnable quitGame = game.players.add(bare, "Notch");
        for (Server each : servers) each.sees("move Notch game from hub");
        assertEquals(NOTCH, bot.players.find("notch").orElseThrow().uniqueId());
        // Back again, before the hub has seen the first connection close.
        Runnable quit = hub.players.add(NOTCH, "Notch");
        for (Server each : servers) each.sees("move Notch hub from game");
        quitHub.run();
        quitGame.run();
        game.players.add("a", "Alex");
        for (Server each : servers) each.sees("join Alex game");
        quit.run();
        for (Server each : servers) each.sees("leave Notch hub");
        assertEquals(Optional.empty(), bot.players.find("notch"));

        game.players.close();
        game.bus.unregister();
        bot.sees("leave Alex game");
        assertEquals(0, game.players.count());
        assertEquals(
                Code.CLOSED,
                assertThrows(CraftbusException.class, () -> game.players.add(NOTCH, "Notch"))
                        .code());
        assertEquals(List.of(), log.lines);
    }

    @Test
    void aPlayersDataReachesEveryoneAndDoesNotWinThemBackAfterASwitch() throws Exception {
        Server hub = server("hub"), game = server("game");
        game.players.onChange(player -> game.events.add("change " + player.data()));
        Runnable quit = hub.players.add(NOTCH, "Notch", "vanished");
        game.sees("join Notch hub");
        assertEquals("vanished", game.players.find(NOTCH).orElseThrow().data());
        assertEquals(false, game.players.setData(NOTCH, "not mine"));
        assertEquals(true, hub.players.setData(NOTCH, ""));
        game.sees("change ");

        Runnable quitGame = game.players.add(NOTCH, "Notch");
        hub.sees("join Notch hub", "move Notch game from hub");
        hub.players.setData(NOTCH, "afk");
        assertEquals("game", hub.players.find(NOTCH).orElseThrow().serverId());
        quit.run();
        quitGame.run();
        hub.lists();
        assertThrows(IllegalArgumentException.class, () -> hub.players.setData(NOTCH, "x".repeat(257)));
    }

    @Test
    void aQuitAndAJoinElsewhereAreOneMoveAndTheListIsExactMeanwhile() throws Exception {
        Server hub = server("hub"), game = server("game");
        Runnable quit = hub.players.add(NOTCH, "Notch");
        for (Server each : servers) each.sees("join Notch hub");
        quit.run();
        for (Server each : servers) each.lists();
        quit = game.players.add(NOTCH, "Notch");
        for (Server each : servers) each.sees("move Notch game from hub");
        quit.run();
        game.players.add(NOTCH, "Notch");
        game.sees("leave Notch game", "join Notch game");
        // The timers of Notch's two quits are due before this one's.
        game.players.add("a", "Alex").run();
        game.sees("join Alex game", "leave Alex game");
    }

    @Test
    void ofNamesThatDifferOnlyInCaseTheExactOneWins() {
        PlayerDirectory players = server("hub").players;
        players.add("upper", "Morgan");
        Runnable quit = players.add("lower", "morgan");
        assertEquals("upper", players.find("Morgan").orElseThrow().uuid());
        assertEquals("lower", players.find("morgan").orElseThrow().uuid());
        quit.run();
        assertEquals("upper", players.find("morgan").orElseThrow().uuid());
    }

    @Test
    void thePlayersOfAProcessLeaveWhenItEndsAfterItsReplacementHasStarted() throws Exception {
        Server old = server("hub"), bot = server("bot");
        var answered = new CountDownLatch(2);
        old.players.add("a", "Alex");
        bot.sees("join Alex hub");
        old.bus.subscribe(NOTES, note -> {
            if (note.payload().contains("\"ask\"")) answered.countDown();
        });
        server("hub").players.add(NOTCH, "Notch");
        answered.await();
        bot.lists("Alex hub", "Notch hub");
        old.bus.unregister();
        bot.lists("Notch hub");
    }

    @Test
    void aServerThatHasOnlyJustStartedWinsASwitchAndCloseTakesItsPlayers() throws Exception {
        Server bot = server("bot");
        MessageBus hub = join(builder("hub"));
        String aMinuteOld = CHANGE.formatted("[\"" + NOTCH + "\",\"Notch\",5,60000]");
        hub.send("bot", NOTES, aMinuteOld);
        bot.sees("join Notch hub");
        var fresh = new Server(builder("new"));
        fresh.players.add(NOTCH, "Notch");
        fresh.start();
        hub.send("new", NOTES, aMinuteOld);
        bot.sees("move Notch new from hub");
        fresh.players.close();
        bot.sees("move Notch hub from new");
        assertEquals(List.of(), List.copyOf(fresh.events));
        until(() -> Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().startsWith("craftbus-new-players")));
    }

    @Test
    void playersGoWithTheirServerAndReturnWithIt() throws Exception {
        Route route = route();
        Server hub = new Server(builder(route.link(), "hub")).start(), bot = server("bot");
        hub.players.add(NOTCH, "Notch");
        bot.sees("join Notch hub");
        route.reset(Route.Fault.DOWN);
        bot.sees("leave Notch hub");
        route.set(Route.Fault.NONE);
        bot.sees("join Notch hub");
    }

    @Test
    void aRunThatDoesNotAnswerGivesWayToItsServersNext() throws Exception {
        Server bot = server("bot");
        MessageBus hub = join(builder("hub"));
        hub.publish(NOTES, CHANGE.formatted("[\"u\",\"Ghost\",1,0]"));
        bot.sees("join Ghost hub");
        try (var next = new PlayerDirectory(hub)) {
            next.add(NOTCH, "Notch");
            bot.lists("Notch hub");
        }
    }

    @Test
    void aCleanRestartOfTheRelayChangesNothingAndWhatAKillLosesIsMended() throws Exception {
        Route route = route();
        Server hub = new Server(builder(route.link(), "hub")).start(), bot = server("bot");
        Runnable quit = hub.players.add(NOTCH, "Notch");
        bot.sees("join Notch hub");
        relay.stop();
        relay.start();
        hub.players.add("a", "Alex");
        bot.sees("join Alex hub");

        route.set(Route.Fault.SWALLOWS_ALL);
        quit.run();
        hub.bus.member().watch(new Watcher() {
            @Override
            public void arrived(Message message) {
                hub.events.add(message.payload());
            }
        });
        hub.players.add("s", "Steve");
        until(() -> hub.events.stream().anyMatch(event -> event.contains("\"Steve\"")));
        relay.kill();
        relay.start();
        route.reset(Route.Fault.NONE);
        bot.lists("Alex hub", "Steve hub");
        assertTrue(log.has("may not have reached the last relay"));
    }

    @Test
    void aNewcomerLearnsALargeListThatManyThreadsAreChanging() {
        Server hub = server("hub");
        String wide = "€".repeat(50);
        IntStream.range(0, 3000).forEach(i -> hub.players.add("stays" + i, wide + i));
        Server late = server("late");
        IntStream.range(0, 4000).parallel().forEach(i -> {
            Runnable quit = hub.players.add("comes" + i, "p" + i);
            if (i % 2 == 0) quit.run();
        });
        assertEquals(5000, hub.players.count());
        Set<Player> truth = Set.copyOf(hub.players.list());
        until(() -> Set.copyOf(late.players.list()).equals(truth));
        assertEquals(List.of(), log.lines);
    }

    @Test
    void aSendToItsOwnPlayerReachesTheCachesToo() throws Exception {
        Server hub = server("hub");
        var loads = new AtomicInteger();
        hub.players.add(NOTCH, "Notch");
        hub.sees("join Notch hub");
        try (var ranks = SyncedCache.<Integer>builder(hub.bus, "rank")
                .load(key -> loads.incrementAndGet())
                .build()) {
            int before = ranks.get("notch").join();
            hub.players.send(NOTCH, "rank", "notch");
            assertTrue(ranks.get("notch").join() > before);
        }
    }

    @Test
    void sendAndRequestReachThePlayersServerAlsoTheCallersOwn() throws Exception {
        Server hub = server("hub"), bot = server("bot");
        hub.players.add(NOTCH, "Notch");
        for (Server each : servers) each.sees("join Notch hub");
        hub.bus.subscribe(
                "msg",
                m -> hub.events.add(
                        m.origin() + m.payload() + Thread.currentThread().getName()));
        hub.bus.respond("who", Message::origin);
        hub.bus.respond("nothing", request -> null);
        hub.bus.respond("broken", request -> request.payload().substring(1));
        hub.bus.respondAsync("slow", request -> new CompletableFuture<>());
        for (Server from : List.of(bot, hub)) {
            PlayerDirectory players = from.players;
            assertTrue(players.send(NOTCH, "msg", " on "));
            assertFalse(players.send("nobody", "msg", ""));
            hub.sees(from.bus.serverId() + " on craftbus-hub-bus-handlers");
            assertEquals(
                    from.bus.serverId(),
                    players.request(NOTCH, "who", "", PATIENCE).join());
            assertEquals("", players.request("notch", "nothing", "").join());
            assertEquals(
                    Code.NO_HANDLER,
                    failure(players.request(NOTCH, "unhandled", "")).code());
            assertEquals(
                    Code.HANDLER_FAILED,
                    failure(players.request(NOTCH, "broken", "")).code());
            assertEquals(
                    Code.TIMEOUT,
                    failure(players.request(NOTCH, "slow", "", Duration.ofMillis(20)))
                            .code());
            assertEquals(
                    Code.NOT_ONLINE,
                    failure(players.request("nobody", "who", "")).code());
        }
    }

    @Test
    void itStaysExactWhileTheHandlersAreStuckAndOverflow() throws Exception {
        Server hub = server("hub"), game = server("game"), bot = server("bot");
        var release = new CountDownLatch(1);
        bot.bus.subscribe("block", message -> {
            bot.events.add("blocked");
            release.await();
        });
        bot.bus.onGap(gap -> bot.events.add(gap.reason().name()));
        bot.bus.subscribe("t", message -> {});
        bot.players.add("b", "Bot");
        bot.players.send("bot", "block", "");
        bot.sees("join Bot bot", "blocked");
        for (int i = 0; i < 100_000; i++) bot.players.send("bot", "t", "");
        assertFalse(bot.players.send("bot", "t", ""));

        hub.players.add(NOTCH, "Notch");
        game.players.add("a", "Alex");
        bot.lists("Alex game", "Bot bot", "Notch hub");
        game.bus.unregister();
        server("late").players.add("s", "Steve");
        bot.lists("Bot bot", "Notch hub", "Steve late");
        servers.get(3).lists("Bot bot", "Notch hub", "Steve late");
        release.countDown();
        bot.sees("OVERFLOW");
    }

    @Test
    void badArgumentsAndBadNotesAreNamedAndHarmNothing() throws Exception {
        MessageBus untracked = join(builder("plain").track(false));
        assertThrows(IllegalArgumentException.class, () -> new PlayerDirectory(untracked));
        Server hub = server("hub"), other = server("other");
        assertThrows(IllegalArgumentException.class, () -> hub.players.add(NOTCH, ""));
        untracked.publish(NOTES, CHANGE.formatted("[\"u\",\"Ghost\",1,0]"));
        untracked.unregister();
        var notes = new ArrayList<>(List.of("", "null", "{}", "{\"x\":" + "[".repeat(20_000)));
        for (String row : List.of("[]", "[\"u\",7,1,0]", "[\"u\",\"n\"]", "[\"u\",\"n\",1.5,0]", "[\"u\",\"n\",1,-1]"))
            notes.add(CHANGE.formatted(row));
        notes.forEach(note -> other.bus.publish(NOTES, note));
        other.players.add(NOTCH, "Notch");
        hub.sees("join Notch other");
        assertEquals(Collections.nCopies(notes.size(), "Discarded a malformed player list from other"), log.lines);
    }
}
