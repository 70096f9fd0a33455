package dev.craftbus.internal.cache;

import dev.craftbus.SyncedCache.Change;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Listeners;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Takes events from under the lock of {@link Loads} to a lane, where listeners, and logging, run in order. */
public final class CacheListeners<V> {
    private static final long QUIET_MS = 10_000;

    private final Listeners<Change<V>> change;
    private final Listeners<Map.Entry<String, Throwable>> loadError;
    private final String name;
    private final Lane lane;
    private final Log log;
    private long quietUntil = Workers.now();
    private volatile boolean closed;

    public CacheListeners(String type, Executor executor, Log log) {
        this.log = log;
        name = "the " + type + " cache";
        lane = new Lane(executor, () -> log.warn("Slow listeners of " + name + " missed events"));
        change = new Listeners<>("A listener of " + name, log);
        loadError = new Listeners<>("A listener of " + name, log);
    }

    public Runnable onChange(Consumer<Change<V>> listener) {
        return change.add(listener::accept);
    }

    public Runnable onLoadError(BiConsumer<String, Throwable> listener) {
        return loadError.add(failure -> listener.accept(failure.getKey(), failure.getValue()));
    }

    void loaded(String key, V value, Slot.Held<V> previous) {
        if (change.isEmpty()) return;
        post(() -> {
            if (previous == null) change.run(new Change<>(key, value, null));
            else if (!Objects.deepEquals(value, previous.value()))
                change.run(new Change<>(key, value, previous.value()));
        });
    }

    void failed(String key, Throwable error) {
        log.passedOn(error);
        post(() -> {
            // An outage fails every key, over and over.
            if (Workers.now() >= quietUntil) {
                quietUntil = Workers.now() + QUIET_MS;
                log.warn("Failed to load " + Log.clip(key, 100) + " for " + name, error);
            }
            loadError.run(Map.entry(key, error));
        });
    }

    public void close() {
        closed = true;
    }

    private void post(Runnable event) {
        lane.offer(() -> tell(event), 0);
    }

    private void tell(Runnable event) {
        try {
            if (!closed) event.run();
        } catch (Throwable error) {
            log.unheard("Comparing two values of " + name + " failed", error);
        }
    }
}
