package dev.craftbus;

import java.util.List;
import java.util.Map;

/** A builder's choices. {@code batched} is false if the loader takes only one key at a time. */
record CacheOptions<V>(
        String type,
        SyncedCache.Loader<List<String>, ? extends Map<String, ? extends V>> loader,
        boolean batched,
        long maxAgeNanos,
        int maxEntries,
        int concurrency,
        long timeoutMs) {
    static final long AGELESS = Long.MAX_VALUE;
}
