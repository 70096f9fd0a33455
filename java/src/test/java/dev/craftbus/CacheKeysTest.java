package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.BiPredicate;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class CacheKeysTest extends CacheFixture {
    private static final class Spellings {
        List<List<String>> alike;
        List<List<String>> distinct;
    }

    @Test
    void anAnnouncementReachesEverySpellingOfItsKeyAndNoOtherKey() throws IOException {
        var spellings = new Gson().fromJson(Files.readString(Path.of("../test/scenarios/keys.json")), Spellings.class);
        for (List<String> pair : spellings.alike) assertEquals(List.of(true, true), invalidates(pair), "" + pair);
        for (List<String> pair : spellings.distinct) assertEquals(List.of(false, false), invalidates(pair), "" + pair);
    }

    private List<Boolean> invalidates(List<String> pair) {
        BiPredicate<String, String> hears = (key, announced) -> {
            try (var cache = cache()) {
                cache.get(key).join();
                holding = true;
                cache.announce(announced);
                boolean stale = cache.peek(key).orElseThrow().stale();
                if (stale) until(() -> held.poll() != null);
                releaseAll();
                return stale;
            }
        };
        return List.of(hears.test(pair.get(0), pair.get(1)), hears.test(pair.get(1), pair.get(0)));
    }

    @Test
    void twoSpellingsStayTwoKeysAndBothAreReread() {
        var cache = batchedCache();
        rows.putAll(Map.of("Alex", "upper", "alex", "lower"));
        rows.forEach((key, value) -> assertEquals(value, cache.get(key).join()));
        rows.replaceAll((key, value) -> value + " changed");
        cache.announce("ALEX");
        rows.forEach((key, value) -> awaitFresh(cache, key, value));
    }

    @Test
    void aRowUnderAnotherSpellingIsGivenToItsKey() {
        var cache = cache(options -> options.loadMany(where(String::equalsIgnoreCase)));
        rows.put("Alex", "halo");
        assertEquals("halo", cache.get("alex").join());
        assertNull(cache.get("steve").join());
    }

    @Test
    void whenTwoSpellingsShareABatchTheDatabaseDecides() throws Exception {
        rows.put("Alex", "halo");
        assertEquals(List.of("halo", "halo"), loadBoth(String::equalsIgnoreCase));
        assertEquals(Arrays.asList("halo", null), loadBoth(String::equals));
    }

    @Test
    void aRowThatMayBeAnotherKeysIsAnErrorThatNamesBothSpellings() {
        for (var found : List.of(Map.of("Alex", "a", "Steve", "b"), Map.of("Alex", "a", "Alex ", "b"))) {
            String message = failure(
                            cache(options -> options.loadMany(keys -> found)).get("alex"))
                    .getMessage();
            assertTrue(message.contains("\"alex\"") && message.contains("\"Alex"), message);
        }
    }

    /** The re-read after a gap puts both in one batch. */
    private List<String> loadBoth(BiPredicate<String, String> collation) {
        var cache = cache(options -> options.loadMany(where(collation)));
        var keys = List.of("Alex", "alex");
        keys.forEach(key -> cache.get(key).join());
        cache.announceAll();
        until(() -> keys.stream().noneMatch(key -> cache.peek(key).orElseThrow().stale()));
        return keys.stream().map(key -> cache.peek(key).orElseThrow().value()).toList();
    }

    private SyncedCache.Loader<List<String>, Map<String, String>> where(BiPredicate<String, String> collation) {
        return keys -> rows.keySet().stream()
                .filter(row -> keys.stream().anyMatch(key -> collation.test(row, key)))
                .collect(Collectors.toMap(row -> row, rows::get));
    }
}
