package dev.craftbus;

import static java.util.concurrent.TimeUnit.SECONDS;

import dev.craftbus.SyncedCache.Change;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Takes events from under the loader's lock to the thread where listeners, and logging, run. */
final class CacheListeners<V> {
    private static final long QUIET_NANOS = SECONDS.toNanos(10);

    private final List<Consumer<Change<V>>> onChange = new CopyOnWriteArrayList<>();
    private final List<Consumer<Map.Entry<String, Throwable>>> onError = new CopyOnWriteArrayList<>();
    private final AtomicLong dropped = new AtomicLong();
    private final String name;
    private final Executor lane;
    private final Log log;
    private long quietUntil = System.nanoTime();

    CacheListeners(String type, Executor lane, Log log) {
        this.name = "the " + type + " cache";
        this.lane = lane;
        this.log = log;
    }

    Runnable onChange(Consumer<Change<V>> listener) {
        return add(onChange, listener::accept);
    }

    Runnable onLoadError(BiConsumer<String, Throwable> listener) {
        return add(onError, failure -> listener.accept(failure.getKey(), failure.getValue()));
    }

    void loaded(String key, V value, CacheEntry.Held<V> previous) {
        if (onChange.isEmpty()) return;
        post(() -> {
            if (previous == null) tell(onChange, new Change<>(key, value, null));
            else if (!Objects.deepEquals(value, previous.value()))
                tell(onChange, new Change<>(key, value, previous.value()));
        });
    }

    void failed(String key, Throwable error) {
        post(() -> {
            // An outage fails every key, over and over.
            if (System.nanoTime() - quietUntil >= 0) {
                quietUntil = System.nanoTime() + QUIET_NANOS;
                log.warn("Failed to load " + Log.clip(key, 100) + " for " + name, error);
            }
            tell(onError, Map.entry(key, error));
        });
    }

    private void post(Runnable event) {
        try {
            lane.execute(() -> {
                guard(event);
                long count = dropped.getAndSet(0);
                if (count > 0) log.warn("Slow listeners of " + name + " missed " + count + " events");
            });
        } catch (RejectedExecutionException full) {
            dropped.incrementAndGet();
        }
    }

    private <E> void tell(List<Consumer<E>> listeners, E event) {
        for (Consumer<E> listener : listeners) guard(() -> listener.accept(event));
    }

    private void guard(Runnable userCode) {
        try {
            userCode.run();
        } catch (Throwable error) {
            log.warn("A listener of " + name + " failed", error);
        }
    }

    private static <E> Runnable add(List<Consumer<E>> listeners, Consumer<E> listener) {
        listeners.add(listener);
        return () -> listeners.remove(listener);
    }
}
