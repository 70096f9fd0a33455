package dev.craftbus;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.Supplier;

/** A cache's threads. Each kind of user code has its own, and none of it runs on the clock. */
final class CacheThreads {
    /** Also bounds the queues of saves and of callbacks, which hold at most one job for each. */
    static final int MAX_UNANSWERED = 100_000;

    static final int CALLBACK_THREADS = 8;
    private static final int MAX_EVENTS = 100_000;
    private static final int MAX_HUNG_LOADS = 256;
    private static final long IDLE_SECONDS = 30;
    private static final long EXIT_NANOS = SECONDS.toNanos(1);

    final ExecutorService loads;
    final ExecutorService saves;
    final ThreadPoolExecutor events;
    private final ThreadPoolExecutor callbacks;
    private final ScheduledThreadPoolExecutor clock;
    private final Semaphore unanswered = new Semaphore(MAX_UNANSWERED);
    private final Set<Thread> started = ConcurrentHashMap.newKeySet();
    private final String type;

    CacheThreads(String type, int concurrency) {
        this.type = type;
        int maxLoads = concurrency + CacheDatabase.MAX_CALLERS_LOADS + MAX_HUNG_LOADS;
        loads = new ThreadPoolExecutor(0, maxLoads, IDLE_SECONDS, SECONDS, new SynchronousQueue<>(), named("load"));
        saves = pool("save", concurrency, Integer.MAX_VALUE);
        events = pool("listener", 1, MAX_EVENTS);
        callbacks = pool("callback", CALLBACK_THREADS, Integer.MAX_VALUE);
        // A save that outlives close() must still be answered.
        callbacks.setRejectedExecutionHandler((job, pool) -> job.run());
        clock = new ScheduledThreadPoolExecutor(1, named("clock"), (job, pool) -> {});
        clock.setRemoveOnCancelPolicy(true);
    }

    Future<?> after(long nanos, Runnable job) {
        return clock.schedule(job, nanos, NANOSECONDS);
    }

    /** Starts the work if there is room, and returns a future that is safe to give to a user. */
    <T> CompletableFuture<T> answer(Supplier<CompletableFuture<T>> work) {
        if (!unanswered.tryAcquire()) {
            String why = MAX_UNANSWERED + " calls to the " + type + " cache are already waiting";
            return CompletableFuture.failedFuture(new CraftbusException(CraftbusException.Code.REFUSED, why));
        }
        return new CacheAnswer<>(
                work.get(),
                settle -> callbacks.execute(() -> {
                    unanswered.release();
                    settle.run();
                }));
    }

    /** Returns false if user code has kept a thread, even through an interrupt. */
    boolean close() {
        clock.shutdownNow();
        List.of(loads, saves, events, callbacks).forEach(ExecutorService::shutdown);
        if (awaitExit()) return true;
        // Queued callbacks stay, or their futures would never complete.
        events.getQueue().clear();
        others().forEach(Thread::interrupt);
        return awaitExit();
    }

    private boolean awaitExit() {
        long deadline = System.nanoTime() + EXIT_NANOS;
        try {
            for (Thread thread : others()) NANOSECONDS.timedJoin(thread, deadline - System.nanoTime());
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
        return others().isEmpty();
    }

    private List<Thread> others() {
        return started.stream()
                .filter(t -> t.isAlive() && t != Thread.currentThread())
                .toList();
    }

    private ThreadPoolExecutor pool(String job, int size, int backlog) {
        var queue = new LinkedBlockingQueue<Runnable>(backlog);
        var pool = new ThreadPoolExecutor(size, size, IDLE_SECONDS, SECONDS, queue, named(job));
        pool.allowCoreThreadTimeOut(true);
        return pool;
    }

    private ThreadFactory named(String job) {
        ThreadFactory factory = Threads.named("craftbus-cache-" + type + "-" + job);
        return work -> {
            started.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
            Thread thread = factory.newThread(work);
            started.add(thread);
            return thread;
        };
    }

    /** A job for the clock, where many requests make one run. */
    final class Alarm {
        private final Runnable job;
        private Future<?> pending;
        private long ringsAt;

        Alarm(Runnable job) {
            this.job = job;
        }

        synchronized void setIfIdle(long nanos) {
            if (pending == null) setNoLaterThan(nanos);
        }

        synchronized void setNoLaterThan(long nanos) {
            long at = System.nanoTime() + nanos;
            if (pending != null && ringsAt - at <= 0) return;
            if (pending != null) pending.cancel(false);
            ringsAt = at;
            pending = after(nanos, this::ring);
        }

        private void ring() {
            synchronized (this) {
                pending = null;
            }
            job.run();
        }
    }
}
