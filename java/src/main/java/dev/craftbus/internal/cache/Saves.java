package dev.craftbus.internal.cache;

import dev.craftbus.SyncedCache;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.link.Writes;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** Runs saves, those of one key one at a time and in the order given. */
public final class Saves {
    private record Job(String key, SyncedCache.Save save, Writes.Write write, CompletableFuture<Void> done) {
        void run() throws Exception {
            write.awaitRelay().run();
            save.run();
        }
    }

    /** The saves that have not begun. A key stays here until its last one has ended. */
    private final Map<String, Queue<Job>> waiting = new HashMap<>();

    private final ThreadLocal<String> saving = new ThreadLocal<>();
    /** The keys whose next save waits for a place. */
    private final Queue<String> ready = new ArrayDeque<>();

    private final Executor executor;
    private final Announcer announcer;
    private final Log log;
    private int places;
    private CompletableFuture<Boolean> progress = new CompletableFuture<>();
    private boolean closed;

    public Saves(int concurrency, Executor executor, Announcer announcer, Log log) {
        this.executor = executor;
        this.announcer = announcer;
        this.log = log;
        places = concurrency;
    }

    public synchronized CompletableFuture<Void> add(String key, SyncedCache.Save save) {
        if (closed) return CompletableFuture.failedFuture(Loads.closedError());
        Job job = new Job(key, save, announcer.begin(key), new CompletableFuture<>());
        if (waiting.putIfAbsent(key, new ArrayDeque<>(1)) == null) ready.add(key);
        waiting.get(key).add(job);
        startNext();
        return job.done();
    }

    /**
     * Waits for the saves that were accepted, even through an interrupt, because players' last changes come at shutdown.
     * Returns how many it has failed instead, at the limit or after {@code patienceMs} in which none ended.
     */
    public int close(Deadline limit, long patienceMs) {
        for (CompletableFuture<Boolean> step; (step = nextProgress()) != null; ) {
            long ms = limit.orIn(patienceMs).msLeft();
            if (ms <= 0
                    || !step.completeOnTimeout(false, ms, TimeUnit.MILLISECONDS).join()) return abandon();
        }
        return 0;
    }

    /** Null once nothing is left to wait for. A save that closes the cache cannot wait for itself. */
    private synchronized CompletableFuture<Boolean> nextProgress() {
        closed = true;
        progress = new CompletableFuture<>();
        return waiting.size() > (saving.get() == null ? 0 : 1) ? progress : null;
    }

    private int abandon() {
        List<Job> abandoned = new ArrayList<>();
        synchronized (this) {
            waiting.values().forEach(abandoned::addAll);
            waiting.values().forEach(Queue::clear);
        }
        abandoned.forEach(job -> end(job, Loads.closedError()));
        return abandoned.size();
    }

    private void startNext() {
        if (places == 0 || ready.isEmpty()) return;
        places--;
        String key = ready.remove();
        executor.execute(() -> runNext(key));
    }

    private void runNext(String key) {
        Job job;
        synchronized (this) {
            job = waiting.get(key).poll();
        }
        if (job != null) end(job, run(job));
        synchronized (this) {
            if (waiting.get(key).isEmpty()) waiting.remove(key);
            else ready.add(key);
            places++;
            startNext();
            progress.complete(true);
        }
    }

    /** What it threw, or null. */
    private Throwable run(Job job) {
        saving.set(job.key());
        try {
            job.run();
            return null;
        } catch (Throwable error) {
            log.passedOn(error);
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
