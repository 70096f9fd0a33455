package dev.craftbus;

import static java.util.concurrent.TimeUnit.SECONDS;

import dev.craftbus.SyncedCache.Change;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;

/** Takes events from under the loader's lock to the executor, where listeners, and logging, run in order. */
final class CacheListeners<V> {
    private static final int MAX_EVENTS = 100_000;
    private static final long QUIET_NANOS = SECONDS.toNanos(10);

    final Listeners<Change<V>> change;
    final Listeners<Map.Entry<String, Throwable>> loadError;
    private final AtomicLong dropped = new AtomicLong();
    private final String name;
    private final CacheThreads.Line line;
    private final Log log;
    private long quietUntil = System.nanoTime();

    CacheListeners(String type, CacheThreads threads, Log log) {
        this.log = log;
        name = "the " + type + " cache";
        line = threads.new Line(1);
        change = new Listeners<>("A listener of " + name, log);
        loadError = new Listeners<>("A listener of " + name, log);
    }

    void loaded(String key, V value, CacheEntry.Held<V> previous) {
        if (change.isEmpty()) return;
        post(() -> {
            if (previous == null) change.run(new Change<>(key, value, null));
            else if (!Objects.deepEquals(value, previous.value()))
                change.run(new Change<>(key, value, previous.value()));
        });
    }

    void failed(String key, Throwable error) {
        post(() -> {
            // An outage fails every key, over and over.
            if (System.nanoTime() - quietUntil >= 0) {
                quietUntil = System.nanoTime() + QUIET_NANOS;
                log.warn("Failed to load " + Log.clip(key, 100) + " for " + name, error);
            }
            loadError.run(Map.entry(key, error));
        });
    }

    void close() {
        line.clear();
    }

    private void post(Runnable event) {
        if (line.backlog() >= MAX_EVENTS) dropped.incrementAndGet();
        else line.execute(() -> tell(event));
    }

    private void tell(Runnable event) {
        try {
            event.run();
        } catch (Throwable error) {
            log.warn("Comparing two values of " + name + " failed", error);
        }
        long count = dropped.getAndSet(0);
        if (count > 0) log.warn("Slow listeners of " + name + " missed " + count + " events");
    }
}
