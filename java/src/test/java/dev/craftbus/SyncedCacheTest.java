package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.SyncedCache.Change;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.wire.Reserved;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

class SyncedCacheTest extends CacheFixture {
    @Test
    void readsThroughOnceAndHoldsAMissingRowToo() {
        var cache = cache();
        rows.put("a", "halo");
        assertEquals(Optional.empty(), cache.peek("a"));
        for (int i = 0; i < 2; i++) {
            assertEquals("halo", cache.get("a").join());
            assertNull(cache.get("none").join());
        }
        assertEquals(fresh(null), cache.peek("none"));
        assertEquals(2, queries.size());
    }

    @Test
    void aLoadThatAChangeOvertookIsNeverFreshAndLaterCallersShareTheNext() throws Exception {
        var cache = cache();
        holding = true;
        rows.put("a", "old");
        var early = cache.get("a");
        Query first = nextQuery();
        var sharing = cache.get("a");
        rows.put("a", "new");
        List<CompletableFuture<String>> late = new ArrayList<>();
        for (int i = 0; i < 50; i++) {
            cache.announce("a");
            late.add(cache.get("a"));
        }
        first.finish();
        assertEquals("old", early.join());
        assertEquals("old", sharing.join());
        assertEquals(stale("old"), cache.peek("a"));
        nextQuery().finish();
        late.forEach(get -> assertEquals("new", get.join()));
        assertEquals(2, queries.size());
    }

    @Test
    void aChangeOrAGapDuringALoadCausesAnotherWithNobodyAsking() throws Exception {
        var cache = batchedCache();
        for (Runnable overtake : List.<Runnable>of(() -> cache.announce("a"), cache::announceAll)) {
            holding = true;
            rows.put("a", "old");
            cache.pin("a");
            Query query = nextQuery();
            rows.put("a", "new");
            overtake.run();
            holding = false;
            query.finish();
            awaitFresh(cache, "a", "new");
        }
    }

    @Test
    void aLoadThatTheRereadAfterAGapPassedOverIsReadAgainWhenItLands() throws Exception {
        var cache = cache();
        fill(cache, "k", 1);
        rows.put("slow", "old");
        holding = true;
        cache.get("slow");
        Query slow = nextQuery();
        holding = false;
        rows.replaceAll((key, value) -> "new");
        cache.announceAll();
        awaitFresh(cache, "k0", "new");
        slow.finish();
        awaitFresh(cache, "slow", "new");
    }

    @Test
    void onlyHeldKeysAreRereadWhenTheyChange() {
        var cache = cache();
        fill(cache, "k", 1);
        rows.put("k0", "new");
        cache.announce("other");
        cache.announce("k0");
        awaitFresh(cache, "k0", "new");
        assertEquals(List.of(List.of("k0")), queries);
    }

    @Test
    void aGapMakesAllStaleAtOnceAndRereadsInFullBatches() {
        var cache = batchedCache();
        List<String> keys = fill(cache, "k", 1200);
        holding = true;
        cache.announceAll();
        keys.forEach(key -> assertEquals(stale("old"), cache.peek(key)));
        until(() -> held.size() == 3);
        releaseAll();
        keys.forEach(key -> awaitFresh(cache, key, "old"));
        assertEquals(
                List.of(200, 500, 500),
                queries.stream().map(List::size).sorted().toList());
    }

    @Test
    void pinnedKeysGoFirstAndAgainAfterASecondGap() throws Exception {
        var cache = cache(options -> options.concurrency(1));
        fill(cache, "k", 5);
        cache.pin("player");
        cache.get("player").join();
        holding = true;
        for (int gaps = 0; gaps < 2; gaps++) {
            cache.announceAll();
            if (gaps > 0) held.remove().finish();
            Query query = nextQuery();
            assertEquals(List.of("player"), query.keys());
            query.finish();
            until(() -> held.size() == 1);
        }
    }

    @Test
    void aKeyThatHasChangedGoesAheadOfARereadThatIsUnderWay() throws Exception {
        var cache = cache(options -> options.concurrency(1));
        List<String> keys = new ArrayList<>(fill(cache, "k", 50));
        holding = true;
        cache.announceAll();
        Query query = nextQuery();
        for (int turn = 0; turn < 3; turn++) {
            keys.removeAll(query.keys());
            cache.announce(keys.get(0));
            query.finish();
            query = nextQuery();
            assertEquals(keys.subList(0, 1), query.keys());
        }
    }

    @Test
    void aCallerDoesNotWaitForBackgroundLoads() throws Exception {
        var cache = cache(options -> options.concurrency(2));
        fill(cache, "k", 5).forEach(key -> {
            holding = true;
            cache.announce(key);
        });
        until(() -> held.size() == 2);
        holding = false;
        assertEquals("old", cache.get("k4").join());
        assertEquals(3, queries.size());
    }

    @Test
    void anExpiredValueIsStaleAndAPeekRenewsIt() throws Exception {
        var cache = cache(options -> options.maxAge(Duration.ofMillis(50)));
        fill(cache, "k", 1);
        holding = true;
        rows.put("k0", "new");
        skip(49);
        assertEquals(fresh("old"), cache.peek("k0"));
        skip(1);
        assertEquals(stale("old"), cache.peek("k0"));
        nextQuery().finish();
        until(() -> cache.peek("k0").orElseThrow().value().equals("new"));
    }

    @Test
    void aPinnedKeyIsRenewedWithNobodyAsking() {
        cache(options -> options.maxAge(Duration.ofMillis(30))).pin("a");
        until(() -> queries.size() >= 4);
    }

    @Test
    void theLeastRecentlyUsedGoesFirstAndPinnedKeysAreExtra() {
        var cache = cache(options -> options.maxEntries(2));
        cache.pin("pinned");
        List.of("pinned", "a", "b").forEach(key -> cache.get(key).join());
        cache.peek("a");
        cache.get("c").join();
        // Eviction follows the answer, under the lock that this takes.
        cache.announce("none");
        assertEquals(Optional.empty(), cache.peek("b"));
        List.of("pinned", "a", "c").forEach(key -> assertEquals(fresh(null), cache.peek(key)));
    }

    @Test
    void aPinLoadsAfreshAndTheLastReleaseDropsTheKey() {
        var cache = cache();
        fill(cache, "k", 1);
        rows.put("k0", "unannounced");
        Runnable first = cache.pin("k0");
        Runnable second = cache.pin("k0");
        assertEquals("unannounced", cache.get("k0").join());
        first.run();
        first.run();
        assertEquals(fresh("unannounced"), cache.peek("k0"));
        second.run();
        assertEquals(Optional.empty(), cache.peek("k0"));
    }

    @Test
    void aPinReleasedDuringItsLoadAnswersCallersAndLeavesNothing() throws Exception {
        var cache = cache();
        rows.put("a", "halo");
        holding = true;
        Runnable release = cache.pin("a");
        var waiting = cache.get("a");
        Query query = nextQuery();
        release.run();
        query.finish();
        assertEquals("halo", waiting.join());
        assertEquals(Optional.empty(), cache.peek("a"));

        cache.pin("a").run();
        cache.pin("a");
        releaseAll();
        awaitFresh(cache, "a", "halo");
    }

    @Test
    void aGapDropsKeysThatExpiredUnused() throws Exception {
        var cache =
                cache(options -> options.loadMany(this::readAll).concurrency(1).maxAge(Duration.ofMinutes(1)));
        fill(cache, "k", 3);
        cache.pin("pinned");
        cache.get("pinned").join();
        skip(60_000);
        fill(cache, "recent", 1);
        cache.peek("k2");
        cache.announceAll();
        until(() -> keysRead().containsAll(List.of("pinned", "recent0")));
        assertEquals(
                List.of("k2", "pinned", "recent0"),
                keysRead().stream().distinct().toList());
        assertEquals(Optional.empty(), cache.peek("k0"));
    }

    @Test
    void gapsInQuickSuccessionArePacedAndDropKeysThatNobodyAsksFor() throws Exception {
        var cache = batchedCache();
        fill(cache, "k", 2);
        long began = Workers.now();
        for (int gap = 0; gap < 3; gap++) {
            cache.announceAll();
            awaitFresh(cache, "k1", "old");
        }
        holding = true;
        var overtaken = cache.get("overtaken");
        Query query = nextQuery();
        for (int gap = 0; gap < 100; gap++) cache.announceAll();
        queries.clear();
        holding = false;
        query.finish();
        overtaken.join();
        assertEquals("old", cache.get("k1").join());
        assertEquals(stale(null), cache.peek("overtaken"));
        until(() -> queries.size() > 1);
        assertTrue(Workers.now() - began >= 5000, "The fourth re-read was not put off");
        assertEquals(List.of("k1", "overtaken"), keysRead());
        assertEquals(Optional.empty(), cache.peek("k0"));
    }

    @Test
    void listenersHearOnlyDifferentValuesEvenIfOneThrows() throws Exception {
        var cache = cache();
        BlockingQueue<Change<String>> changes = new LinkedBlockingQueue<>();
        cache.onChange(change -> {
            throw new IllegalStateException();
        });
        cache.onChange(changes::add);
        for (String value : List.of("halo", "halo", "cape"))
            cache.update("a", () -> rows.put("a", value)).join();
        assertEquals(new Change<>("a", "halo", null), changes.take());
        assertEquals(new Change<>("a", "cape", "halo"), changes.take());
        assertTrue(logged().contains("A listener of the row-changed cache failed"));
    }

    @Test
    void aListenerThatPeeksSeesTheValueThatItWasToldOf() {
        var cache = batchedCache();
        var peeked = new LinkedBlockingQueue<Boolean>();
        cache.onChange(change -> peeked.add(cache.peek(change.key()).isPresent()));
        int keys = 50_000;
        for (int key = 0; key < keys; key++) cache.pin("key" + key);
        until(() -> peeked.size() == keys);
        assertEquals(0, Collections.frequency(peeked, false), "peeks that found no value");
    }

    @Test
    void badArgumentsThrowAtOnce() {
        var builder = SyncedCache.<String>builder(loneBus(), TYPE);
        assertThrows(IllegalStateException.class, builder::build);
        assertThrows(IllegalArgumentException.class, () -> builder.maxEntries(0));
        assertThrows(IllegalArgumentException.class, () -> builder.concurrency(0));
        assertThrows(IllegalArgumentException.class, () -> builder.maxAge(Duration.ofSeconds(-1)));
        assertThrows(IllegalArgumentException.class, () -> builder.loadTimeout(Duration.ZERO));
        assertThrows(IllegalArgumentException.class, () -> SyncedCache.builder(loneBus(), Reserved.GAP));
        assertThrows(IllegalArgumentException.class, () -> cache().get("k".repeat(4097)));
    }

    @Test
    void anEndlessDurationIsAccepted() {
        Duration forever = Duration.ofSeconds(Long.MAX_VALUE);
        var cache = cache(options -> options.maxAge(forever).loadTimeout(forever));
        cache.pin("a");
        awaitFresh(cache, "a", null);
    }
}
