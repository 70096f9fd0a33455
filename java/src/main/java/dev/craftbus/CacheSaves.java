package dev.craftbus;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** Runs saves, those of one key one at a time and in the order given. */
final class CacheSaves {
    private static final long CHECK_MS = 20;

    private record Job(String key, SyncedCache.Save save, Writes.Write write, CompletableFuture<Void> done) {}

    /** The saves that have not begun. A key stays here until its last one has ended. */
    private final Map<String, Queue<Job>> waiting = new HashMap<>();

    private final ThreadLocal<String> saving = new ThreadLocal<>();
    private final CacheOptions<?> options;
    private final Executor line;
    private final CacheAnnouncer announcer;
    private long progressAt;
    private boolean closed;

    CacheSaves(CacheOptions<?> options, CacheThreads threads, CacheAnnouncer announcer) {
        this.options = options;
        this.announcer = announcer;
        line = threads.new Line(options.concurrency());
    }

    synchronized CompletableFuture<Void> add(String key, SyncedCache.Save save) {
        if (closed) return CompletableFuture.failedFuture(CacheLoader.closedError());
        Job job = new Job(key, save, announcer.begin(key), new CompletableFuture<>());
        if (waiting.putIfAbsent(key, new ArrayDeque<>(1)) == null) line.execute(() -> runNext(key));
        waiting.get(key).add(job);
        return job.done();
    }

    /**
     * Waits for the saves that were accepted, because players' last changes come at shutdown. Returns how many it has
     * failed instead, after {@code limitNanos} in all or {@code patienceNanos} in which none ended.
     */
    int close(long limitNanos, long patienceNanos) {
        List<Job> abandoned = new ArrayList<>();
        synchronized (this) {
            closed = true;
            if (await(limitNanos, patienceNanos)) return 0;
            waiting.values().forEach(abandoned::addAll);
            waiting.values().forEach(Queue::clear);
        }
        abandoned.forEach(job -> end(job, CacheLoader.closedError()));
        return abandoned.size();
    }

    private boolean await(long limitNanos, long patienceNanos) {
        long began = progressAt = options.now();
        // A save that closes the cache cannot wait for itself.
        int ownKeys = saving.get() == null ? 0 : 1;
        boolean interrupted = false;
        while (waiting.size() > ownKeys
                && options.now() - began < limitNanos
                && options.now() - progressAt < patienceNanos) {
            try {
                wait(CHECK_MS);
            } catch (InterruptedException later) {
                interrupted = true;
            }
        }
        if (interrupted) Thread.currentThread().interrupt();
        return waiting.size() == ownKeys;
    }

    private void runNext(String key) {
        Job job;
        synchronized (this) {
            job = waiting.get(key).poll();
        }
        if (job != null) end(job, run(job));
        synchronized (this) {
            progressAt = options.now();
            if (waiting.get(key).isEmpty()) waiting.remove(key);
            else line.execute(() -> runNext(key));
        }
    }

    /** What it threw, or null. */
    private Throwable run(Job job) {
        saving.set(job.key());
        try {
            job.write().awaitRelay().run();
            job.save().run();
            return null;
        } catch (Throwable error) {
            return error;
        } finally {
            saving.remove();
        }
    }

    /** A failure is announced too, since it may have written something first. */
    private void end(Job job, Throwable error) {
        announcer.end(job.key(), job.write());
        if (error == null) job.done().complete(null);
        else job.done().completeExceptionally(error);
    }
}
