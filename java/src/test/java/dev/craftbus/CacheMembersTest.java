package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Watcher;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;

/** What a cache hears under its own name, and what another member's death costs it. */
class CacheMembersTest extends LinkedCacheFixture {
    private final List<Object> heard = new CopyOnWriteArrayList<>();
    private final Semaphore commit = new Semaphore(0);

    /** Returns once the row is written, and the save has yet to end. */
    private void beginSave(SyncedCache<String> cache, String key) {
        cache.update(key, () -> {
            rows.put(key, "new");
            commit.acquire();
        });
        cleanups.add(0, commit::release);
        until(commit::hasQueuedThreads);
    }

    /** Returns once the relay has had all that {@code from} sent, and the handlers of {@code to} have too. */
    private static void settle(MessageBus from, MessageBus to) {
        Runnable undo = to.respond("settle", request -> "");
        from.request(to.serverId(), "settle", "", RelayFixture.PATIENCE).join();
        undo.run();
    }

    @Test
    void aCacheHearsItsOwnNameAndHandlersDoNot() throws Exception {
        MessageBus bus = member("worker");
        bus.subscribe(TYPE, heard::add);
        bus.onGap(heard::add);
        var cache = batched(bus);
        var twin = batched(member("worker"));
        fill(cache, "k", 4);
        twin.update("k0", () -> rows.put("k0", "updated")).join();
        awaitFresh(cache, "k0", "updated");
        rows.put("k1", "published");
        bus.publish(TYPE, "k1");
        assertEquals("published", cache.get("k1").join());
        rows.put("k2", "posted");
        var post = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + relay.port() + "/publish"))
                .header("Authorization", "Bearer " + TestRelay.TOKEN)
                .POST(HttpRequest.BodyPublishers.ofString(
                        "{\"origin\":\"worker\",\"type\":\"" + TYPE + "\",\"payload\":\"k2\"}"));
        HttpClient.newHttpClient().send(post.build(), HttpResponse.BodyHandlers.discarding());
        awaitFresh(cache, "k2", "posted");
        rows.put("k3", "edited");
        twin.announceAll();
        awaitFresh(cache, "k3", "edited");
        twin.close();
        bus.respond("settle", request -> "");
        member("other").requestAll("settle", "").join();
        assertEquals(List.of(), heard);
    }

    @Test
    void twoCachesOnOneBusHearEachOtherAtOneReadEach() {
        MessageBus bus = member("both");
        var first = batched(bus);
        var second = batched(bus);
        fill(first, "k", 3);
        fill(second, "k", 3);
        first.update("k0", () -> rows.put("k0", "new")).join();
        assertEquals("new", second.get("k0").join());
        rows.put("k1", "new");
        first.announce("k1");
        for (var cache : List.of(first, second)) awaitFresh(cache, "k1", "new");
        settle(member("other"), bus);
        assertEquals(List.of("k0", "k0", "k1", "k1"), keysRead());
        rows.put("k2", "new");
        first.announceAll();
        assertEquals("new", second.get("k2").join());
    }

    @Test
    void aDeathCostsOnlyTheKeyBeingSavedAndTheTypesPublishedByHand() throws IOException {
        MessageBus bus = member("survivor");
        bus.onGap(heard::add);
        var cache = batched(bus);
        var byHand = SyncedCache.<String>builder(bus, "by-hand").load(rows::get).build();
        cleanups.add(0, byHand);
        fill(byHand, "hand", 1);
        fill(cache, "k", 10);

        Route route = route(relay);
        fill(batched(member(route.link(), "only-read")), "k", 1);
        MessageBus finished = member(route.link(), "finished");
        batched(finished).update("k0", () -> rows.put("k0", "new")).join();
        awaitFresh(cache, "k0", "new");
        MessageBus saving = member(route.link(), "saving");
        beginSave(batched(saving), "k1");
        settle(saving, bus);
        Route last = route(relay);
        MessageBus publisher = member(last.link(), "publisher");
        publisher.publish("by-hand", "another key");
        settle(publisher, bus);
        rows.put("hand0", "never announced");
        queries.clear();

        route.reset(Route.Fault.DOWN);
        until(() -> bus.members().equals(List.of("publisher")));
        last.reset(Route.Fault.DOWN);
        cleanups.add(0, () -> List.of(route, last).forEach(each -> each.set(Route.Fault.NONE)));
        awaitFresh(cache, "k1", "new");
        awaitFresh(byHand, "hand0", "never announced");
        // The relay announces the key as its writer leaves, and again for a commit that lands late.
        until(() -> keysRead().size() > 1);
        assertEquals(fresh("old"), cache.peek("k2"));
        assertEquals(List.of("k1", "k1"), keysRead());
        assertEquals(List.of(), heard);
    }

    @Test
    void aRunningSaveIsToldAgainToARelayThatDoesNotKnowTheMember() throws IOException {
        Route route = route(relay);
        MessageBus writer = member(route.link(), "writer");
        beginSave(batched(writer), "a");
        relay.kill();
        relay.start();
        MessageBus bus = member("reader");
        bus.subscribe(TYPE, message -> heard.add(message.payload()));
        until(() -> bus.members().contains("writer") && writer.connected());
        settle(writer, bus);
        route.reset(Route.Fault.DOWN);
        cleanups.add(0, () -> route.set(Route.Fault.NONE));
        until(() -> heard.contains("a"));
    }

    @Test
    void theTypesThatAMemberAnnouncedAreToldToARelayThatDoesNotKnowIt() throws IOException {
        Route route = route(relay);
        MessageBus writer = member(route.link(), "writer");
        batched(writer).announce("unheld");
        settle(writer, member("witness"));
        relay.kill();
        relay.start();
        MessageBus bus = member("reader");
        until(() -> bus.members().contains("writer") && writer.connected());
        List<String> doubted = new CopyOnWriteArrayList<>();
        bus.member().watch(new Watcher() {
            @Override
            public void doubted(String type) {
                doubted.add(type);
            }
        });
        route.reset(Route.Fault.DOWN);
        cleanups.add(0, () -> route.set(Route.Fault.NONE));
        until(() -> !doubted.isEmpty());
        assertEquals(List.of(TYPE), doubted);
    }

    @Test
    void aGapThatFollowsADoubtReachesListenersAndNoCache() throws IOException {
        Route route = route(relay);
        MessageBus bus = member(route.link(), "reader");
        bus.onGap(heard::add);
        var cache = batched(bus);
        fill(cache, "k", 1);
        route.tell("{op: gap, channel: '%s', reason: silent, origin: dead, type: '%s', doubted: true}"
                .formatted(TestRelay.CHANNEL, TYPE));
        until(() -> heard.equals(List.of(new Gap(Gap.Reason.SILENT, "dead", TYPE))));
        assertEquals(fresh("old"), cache.peek("k0"));
    }

    @Test
    void aSaveWaitsForTheRelayButNotForEver() throws IOException {
        Route route = route(relay);
        var cache = batched(member(route.link(), "writer"));
        route.set(Route.Fault.SWALLOWS_INBOUND);
        long began = Workers.now();
        cache.update("a", () -> assertTrue(Workers.now() - began >= 249)).join();
        route.reset(Route.Fault.NONE);
    }

    @Test
    void anUnsentRequestAndARetriedAnnouncementAreNoGap() {
        MessageBus bus = member("reader");
        bus.onGap(heard::add);
        var reader = batched(bus);
        MessageBus late = bus(relay.link(), "late");
        var writer = batched(late);
        fill(reader, "k", 2);
        assertEquals(CraftbusException.Code.NOT_SENT, code(late.request("reader", "q", "")));
        rows.put("k0", "new");
        writer.announce("k0");
        late.register().join();
        assertEquals(CraftbusException.Code.NOT_SENT, code(late.request("reader", "q", "x".repeat(30_000))));
        awaitFresh(reader, "k0", "new");
        settle(late, bus);
        assertEquals(fresh("old"), reader.peek("k1"));
        assertEquals(List.of("k0"), keysRead());
        assertEquals(List.of(), heard);
    }
}
