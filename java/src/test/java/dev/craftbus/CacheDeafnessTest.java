package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import org.junit.jupiter.api.Test;

class CacheDeafnessTest extends CacheFixture {
    @Test
    void withoutALinkAValueIsFreshForFiveSecondsAndPinsAreRenewedInBatches() throws IOException {
        Route route = route(relay(""));
        MessageBus bus = member(route.link(), "reader");
        var cache = batched(bus);
        List<String> pinned = fill(cache, "pinned", 20);
        pinned.forEach(cache::pin);
        pinned.forEach(key -> cache.get(key).join());
        fill(cache, "k", 3);
        route.reset(Route.Fault.DOWN);
        until(() -> !bus.connected());
        rows.replaceAll((key, value) -> "new");
        skip(4999);
        assertEquals(fresh("old"), cache.peek("k0"));
        skip(1);
        until(() -> queries.size() == 1);
        pinned.forEach(key -> awaitFresh(cache, key, "new"));
        skip(4000);
        until(() -> queries.size() == 2);
        assertEquals(List.of(20, 20), queries.stream().map(List::size).toList());
        assertEquals("new", cache.get("k1").join());
        assertEquals(stale("old"), cache.peek("k0"));
        awaitFresh(cache, "k0", "new");
    }

    @Test
    void aResumeMakesValuesFreshWithNoRead() throws IOException {
        Route route = route(relay(""));
        MessageBus bus = member(route.link(), "reader");
        var cache = batched(bus);
        cache.pin("pinned");
        cache.get("pinned").join();
        fill(cache, "k", 1);
        for (int outage = 0; outage < 2; outage++) {
            route.reset(Route.Fault.DOWN);
            until(() -> !bus.connected());
            skip(4000);
            route.set(Route.Fault.NONE);
            until(() -> hears(bus));
        }
        assertEquals(fresh("old"), cache.peek("k0"));
        assertEquals(fresh(null), cache.peek("pinned"));
        assertEquals(List.of(), queries);
    }

    @Test
    void pongsKeepAValueFreshAndASilentLinkDoesNot() throws IOException {
        Route route = route(relay(""));
        MessageBus bus = member(route.link(), "reader");
        var cache = batched(bus);
        fill(cache, "k", 1);
        skip(60_000);
        until(() -> hears(bus));
        route.set(Route.Fault.SWALLOWS_ALL);
        skip(6999);
        assertEquals(fresh("old"), cache.peek("k0"));
        skip(1);
        assertEquals(stale("old"), cache.peek("k0"));
        route.reset(Route.Fault.NONE);
    }

    @Test
    void aBusIsDeafIfItsRelayHasNoBrokerOrItOnlyPublishesOrIsNotRegistered() throws IOException {
        var mute = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        cleanups.add(mute);
        TestRelay cutOff = relay("broker.url = \"redis://127.0.0.1:" + mute.getLocalPort() + "\"");
        String token = "a-token-that-only-publishes";
        TestRelay relay = relay("services.shop = { token = \"" + token + "\", publish-only = true }");
        MessageBus left = member(relay.link(), "left");
        left.unregister();
        var caches = List.of(
                batched(member(cutOff.link(), "reader")),
                batched(member(RelayLink.to(relay.url(), token), "shop")),
                batched(left),
                batchedCache());
        var hearing = batched(member(relay.link(), "hearing"));
        fill(hearing, "k", 1);
        caches.forEach(cache -> fill(cache, "k", 1));
        skip(5000);
        caches.forEach(cache -> assertEquals(stale("old"), cache.peek("k0")));
        assertEquals(fresh("old"), hearing.peek("k0"));
    }

    @Test
    void aRelayThatIsDeafToOneTypeLeavesTheOthersFreshUntilItHearsAgain() throws Exception {
        Route route = route(relay(""));
        MessageBus bus = member(route.link(), "reader");
        var other = SyncedCache.<String>builder(bus, "other").load(rows::get).build();
        cleanups.add(0, other);
        var cache = batched(bus);
        fill(other, "k", 1);
        fill(cache, "k", 2);
        skip(5000);
        holding = true;
        String deaf = "{\"op\":\"deaf\",\"channel\":\"" + TestRelay.CHANNEL + "\",\"deaf\":[%s]}";
        route.tell(deaf.formatted("{\"cause\":\"outbox\",\"type\":\"" + TYPE + "\",\"ms\":5000}"));
        until(() -> cache.peek("k0").equals(stale("old")));
        assertEquals(fresh("old"), other.peek("k0"));
        route.tell(deaf.formatted(""));
        until(() -> hears(bus));
        assertEquals(fresh("old"), cache.peek("k1"));
    }
}
