package dev.craftbus;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The threads of one registration. Each starts when it is first needed, and {@link #stop} ends them all. */
final class Threads {
    private static final int CALLBACK_THREADS = 4;
    private static final long INTERRUPTED_MS = 100;

    final Jobs jobs = new Jobs();
    private final Set<Thread> started = ConcurrentHashMap.newKeySet();
    private final String prefix;
    private final ScheduledThreadPoolExecutor link;
    private final ExecutorService writer;
    private final ExecutorService handlers;
    /** Its threads make room for another while they wait in {@code join}, so a callback may wait for a request. */
    private final ForkJoinPool callbacks;

    private final Log log;

    Threads(String serverId, Log log) {
        this.log = log;
        prefix = "craftbus-" + serverId + "-";
        link = new ScheduledThreadPoolExecutor(
                1, work -> own(new Thread(work), "link"), new ThreadPoolExecutor.DiscardPolicy());
        link.setRemoveOnCancelPolicy(true);
        link.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
        writer = Executors.newFixedThreadPool(1, work -> own(new Thread(work), "writer"));
        handlers = Executors.newFixedThreadPool(1, work -> own(new Thread(work), "handlers"));
        callbacks = new ForkJoinPool(
                CALLBACK_THREADS, pool -> own(new ForkJoinWorkerThread(pool) {}, "callbacks"), null, true);
    }

    /** Milliseconds, on a clock that never goes back. */
    static long now() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    }

    static ThreadFactory named(String name) {
        return work -> {
            var thread = new Thread(work, name);
            thread.setDaemon(true);
            return thread;
        };
    }

    /** Runs the work with the thread's interrupt flag put aside. */
    static void uninterrupted(Runnable work) {
        boolean interrupted = Thread.interrupted();
        try {
            work.run();
        } finally {
            if (interrupted) Thread.currentThread().interrupt();
        }
    }

    /** The same for a user's code, and a flag that it sets does not reach what runs next. */
    static void isolated(Runnable work) {
        uninterrupted(() -> {
            work.run();
            Thread.interrupted();
        });
    }

    /** The link's thread never runs a user's code, so nothing holds up its pings. */
    void onLink(Runnable work) {
        link.execute(jobs.count(guarded(work)));
    }

    Future<?> after(long ms, Runnable work) {
        return link.schedule(guarded(work), ms, TimeUnit.MILLISECONDS);
    }

    Future<?> every(long ms, Runnable work) {
        return link.scheduleWithFixedDelay(guarded(work), ms, ms, TimeUnit.MILLISECONDS);
    }

    /** A write blocks while the relay is not reading, so it stays off the link's thread, which has the timers. */
    void onWriter(Runnable work) {
        tryOn(writer, guarded(work));
    }

    /** Each socket has a thread of its own, since nothing can cut short the look-up of a host. */
    void startReader(Runnable work) {
        own(new Thread(work), "reader").start();
    }

    void onHandlers(Runnable work) {
        tryOn(handlers, work);
    }

    /** The future to give a user, whose callbacks then stay off the link's threads. */
    <T> CompletableFuture<T> forUser(CompletableFuture<T> own) {
        var given = new CompletableFuture<T>();
        own.whenComplete((value, failure) -> {
            Throwable error = failure instanceof CompletionException ? failure.getCause() : failure;
            Runnable settle = error == null ? () -> given.complete(value) : () -> given.completeExceptionally(error);
            if (!tryOn(callbacks, () -> isolated(settle))) settle.run();
        });
        return given;
    }

    /** Ends each thread once it is idle. */
    void stop() {
        link.shutdown();
        writer.shutdown();
        handlers.shutdown();
        callbacks.shutdown();
    }

    /** Waits for that, and interrupts those that are still in a user's code at the deadline. */
    void join(Deadline deadline) {
        List<Thread> others = started.stream()
                .filter(thread -> thread != Thread.currentThread())
                .toList();
        others.forEach(deadline::await);
        others.forEach(Thread::interrupt);
        others.forEach(Deadline.in(INTERRUPTED_MS)::await);
        others.stream()
                .filter(Thread::isAlive)
                .forEach(thread -> log.warn(thread.getName() + " is still running, and ignores its interrupt"));
    }

    private boolean tryOn(ExecutorService pool, Runnable work) {
        try {
            pool.execute(jobs.count(work));
            return true;
        } catch (RejectedExecutionException stopped) {
            return false;
        }
    }

    private Runnable guarded(Runnable work) {
        return () -> {
            try {
                work.run();
            } catch (RuntimeException error) {
                log.warn("The link's own work failed", error);
            }
        };
    }

    private <T extends Thread> T own(T thread, String job) {
        thread.setName(prefix + job);
        thread.setDaemon(true);
        started.removeIf(other -> other.getState() == Thread.State.TERMINATED);
        started.add(thread);
        return thread;
    }
}
