package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class CacheFailureTest extends CacheFixture {
    @Test
    void aFailedLoadFailsItsCallersLeavesTheValueStaleAndIsRetried() throws Exception {
        var cache = cache();
        fill(cache, "k", 1);
        BlockingQueue<String> errors = new LinkedBlockingQueue<>();
        cache.onLoadError((key, error) -> errors.add(key + " " + error.getMessage()));
        broken = key -> true;
        // The save worked, so the failed re-read is not the update's failure.
        cache.update("k0", () -> rows.put("k0", "new")).join();
        assertInstanceOf(IOException.class, failure(cache.get("k0")));
        assertEquals("k0 unreadable", errors.take());
        assertEquals(stale("old"), cache.peek("k0"));
        assertEquals(List.of("Failed to load k0 for the row-changed cache"), logged());
        broken = key -> false;
        awaitFresh(cache, "k0", "new");
    }

    @Test
    void aPinWhoseFirstLoadFailsIsRetried() {
        var cache = cache();
        broken = key -> queries.isEmpty();
        cache.pin("a");
        awaitFresh(cache, "a", null);
    }

    @Test
    void aLoaderThatReturnsNoMapOrThrowsAnErrorFailsItsCallers() {
        var noMap = cache(options -> options.loadMany(keys -> null));
        assertTrue(failure(noMap.get("a")).getMessage().contains("must return a Map"));
        var error = cache(options -> options.load(key -> {
            throw new NoClassDefFoundError();
        }));
        assertInstanceOf(NoClassDefFoundError.class, failure(error.get("a")));
    }

    @Test
    void aBadKeyIsFoundByHalvingAndHarmsNoOtherCaller() {
        var cache = batchedCache();
        broken = "k499"::equals;
        var gets = IntStream.range(0, 500).mapToObj(i -> cache.get("k" + i)).toList();
        gets.subList(0, 499).forEach(get -> assertNull(get.join()));
        assertInstanceOf(IOException.class, failure(gets.get(499)));
    }

    @Test
    void halvingIsNotTakenForAnOutageWhenFailuresOutrunSuccesses() {
        var cache = cache(options -> options.loadMany(this::readAll).concurrency(16));
        List<String> keys = fill(cache, "k", 500);
        Set<String> failed = ConcurrentHashMap.newKeySet();
        cache.onLoadError((key, error) -> failed.add(key));
        holding = true;
        broken = "k499"::equals;
        cache.announceAll();
        until(() -> !failed.isEmpty());
        releaseAll();
        keys.subList(0, 499).forEach(key -> awaitFresh(cache, key, "old"));
        assertEquals(Set.of("k499"), failed);
    }

    @Test
    void anOutageIsProbedByOneKeyAndAnySuccessEndsIt() throws Exception {
        var cache = cache(options -> options.concurrency(1));
        List<String> keys = fill(cache, "k", 100);
        fill(cache, "last", 1);
        broken = key -> !key.equals("last0");
        holding = true;
        cache.announceAll();
        Query probe = nextQuery();
        assertEquals(List.of("last0"), probe.keys());
        assertEquals(9, queries.size());
        assertInstanceOf(IOException.class, failure(cache.get("callers-own")));
        broken = key -> false;
        releaseAll();
        keys.forEach(key -> awaitFresh(cache, key, "old"));
    }

    @Test
    void inAnOutageABatchFailsWithoutBeingHalvedToTheEnd() {
        var cache = batchedCache();
        List<String> keys = fill(cache, "k", 500);
        Set<String> failed = ConcurrentHashMap.newKeySet();
        cache.onLoadError((key, error) -> failed.add(key));
        broken = key -> true;
        cache.announceAll();
        until(() -> !failed.isEmpty() && queries.stream().anyMatch(query -> query.size() == 1));
        assertTrue(queries.size() < 50, queries.size() + " queries");
        broken = key -> false;
        keys.forEach(key -> awaitFresh(cache, key, "old"));
    }

    @Test
    void aLoadThatTimesOutFailsAndItsLateResultIsIgnored() throws Exception {
        var cache = cache(options -> options.loadTimeout(Duration.ofMillis(300)));
        rows.put("a", "late");
        holding = true;
        assertEquals(Code.TIMEOUT, code(cache.get("a")));
        nextQuery();
        rows.put("a", "new");
        releaseAll();
        assertEquals("new", getPatiently(cache, "a"));
        assertEquals(fresh("new"), cache.peek("a"));
    }

    @Test
    void hungBackgroundLoadsStopAtTwiceTheConcurrency() {
        var cache = cache(options -> options.concurrency(1).loadTimeout(Duration.ofMillis(300)));
        List<String> keys = fill(cache, "k", 5);
        holding = true;
        keys.forEach(cache::announce);
        until(() -> held.size() == 2);
        // Each of these outlasts a probe's timeout and wait, so a third probe would show.
        for (int i = 0; i < 3; i++) assertEquals(Code.TIMEOUT, code(cache.get("own")));
        assertEquals(2, queries.stream().filter(query -> !query.contains("own")).count());
        holding = false;
        assertNull(getPatiently(cache, "own"));
        keys.forEach(key -> awaitFresh(cache, key, "old"));
    }

    @Test
    void callersPastTheLimitWaitForAPlace() {
        var cache = cache();
        holding = true;
        var gets = IntStream.range(0, 100).mapToObj(i -> cache.get("k" + i)).toList();
        until(() -> held.size() == 64);
        releaseAll();
        gets.forEach(get -> assertNull(get.join()));
    }

    @Test
    void whenEveryLoadHangsEveryCallerIsStillAnsweredAndThreadsAreBounded() {
        var cache = cache(options -> options.loadTimeout(Duration.ofMillis(20)));
        holding = true;
        Set<Code> codes = new HashSet<>();
        until(() -> {
            var gets = IntStream.range(0, 200).mapToObj(i -> cache.get("k" + i)).toList();
            gets.forEach(get -> codes.add(code(get)));
            return codes.contains(Code.REFUSED);
        });
        assertEquals(Set.of(Code.TIMEOUT, Code.REFUSED), codes);
        until(() -> held.size() == 96);
    }

    @Test
    void tooManyUnansweredCallsAreRefused() throws Exception {
        var cache = cache();
        holding = true;
        for (int i = 0; i < 100_000; i++) cache.get("a");
        assertEquals(Code.REFUSED, code(cache.get("a")));
        assertEquals(Code.REFUSED, code(cache.update("a", () -> rows.put("a", "saved"))));
        nextQuery();
        releaseAll();
        until(() -> !cache.get("b").isCompletedExceptionally());
        assertEquals(Map.of(), rows);
    }
}
