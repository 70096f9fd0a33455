package dev.craftbus;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * One caller's view of a shared result, completed on another thread. A thread that waits for it
 * completes it itself, so callbacks that all call {@code get(key).join()} cannot starve their pool.
 */
final class CacheAnswer<T> extends CompletableFuture<T> {
    private final CompletableFuture<T> source;
    private final CompletableFuture<Void> ready = new CompletableFuture<>();

    CacheAnswer(CompletableFuture<T> source, Executor callbacks) {
        this.source = source;
        // For cancel and orTimeout.
        whenComplete((value, error) -> ready.complete(null));
        source.whenComplete((value, error) -> {
            ready.complete(null);
            callbacks.execute(this::settle);
        });
    }

    static <T> void forward(CompletableFuture<T> from, CompletableFuture<T> to) {
        from.whenComplete((value, error) -> {
            if (error == null) to.complete(value);
            else to.completeExceptionally(error);
        });
    }

    @Override
    public T join() {
        ready.join();
        settle();
        return super.join();
    }

    @Override
    public T get() throws InterruptedException, ExecutionException {
        ready.get();
        settle();
        return super.get();
    }

    @Override
    public T get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
        ready.get(timeout, unit);
        settle();
        return super.get();
    }

    /** If this is not done, the source is, so the user's callbacks run here and under no lock. */
    private void settle() {
        if (!isDone()) forward(source, this);
    }
}
