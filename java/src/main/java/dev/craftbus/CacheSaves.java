package dev.craftbus;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.function.Consumer;

/** Runs saves, those of one key one at a time and in the order given. */
final class CacheSaves {
    private static final long DRAIN_SECONDS = 5;

    private record Job(SyncedCache.Save save, CompletableFuture<Void> done) {}

    /** A key is here for as long as a thread is working through its saves, or is about to. */
    private final Map<String, Queue<Job>> waiting = new HashMap<>();

    private final ExecutorService pool;
    private final Consumer<String> announce;

    CacheSaves(ExecutorService pool, Consumer<String> announce) {
        this.pool = pool;
        this.announce = announce;
    }

    synchronized CompletableFuture<Void> add(String key, SyncedCache.Save save) {
        if (pool.isShutdown()) return CompletableFuture.failedFuture(CacheLoader.closedError());
        if (waiting.putIfAbsent(key, new ArrayDeque<>(1)) == null) pool.execute(() -> drain(key));
        Job job = new Job(save, new CompletableFuture<>());
        waiting.get(key).add(job);
        return job.done();
    }

    /** Waits for the saves that were accepted, because players' last changes come at shutdown. */
    int close() {
        synchronized (this) {
            pool.shutdown();
        }
        try {
            pool.awaitTermination(DRAIN_SECONDS, SECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
        Queue<Job> abandoned = new ArrayDeque<>();
        synchronized (this) {
            waiting.values().forEach(abandoned::addAll);
            waiting.values().forEach(Queue::clear);
        }
        abandoned.forEach(job -> job.done().completeExceptionally(CacheLoader.closedError()));
        return abandoned.size();
    }

    private void drain(String key) {
        for (Job job; (job = next(key)) != null; ) {
            try {
                try {
                    job.save().run();
                } finally {
                    // One that threw may have written something first.
                    announce.accept(key);
                }
                job.done().complete(null);
            } catch (Throwable error) {
                job.done().completeExceptionally(error);
            }
        }
    }

    private synchronized Job next(String key) {
        Job job = waiting.get(key).poll();
        if (job == null) waiting.remove(key);
        return job;
    }
}
