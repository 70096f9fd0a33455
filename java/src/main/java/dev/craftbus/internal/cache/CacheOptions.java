package dev.craftbus.internal.cache;

import dev.craftbus.SyncedCache;
import java.util.List;
import java.util.Map;

/** A builder's choices. {@code batched} is false if the loader takes only one key at a time. */
public record CacheOptions<V>(
        String type,
        SyncedCache.Loader<List<String>, ? extends Map<String, ? extends V>> loader,
        boolean batched,
        long maxAgeNanos,
        int maxEntries,
        int concurrency,
        long timeoutMs) {
    public static final long AGELESS = Long.MAX_VALUE;
}
