package dev.craftbus;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The threads of one registration. Each starts when it is first needed, and {@link #stop} ends them all. */
final class Threads {
    private static final int CALLBACK_THREADS = 4;
    private static final long INTERRUPTED_MS = 100;

    private final Set<Thread> started = ConcurrentHashMap.newKeySet();
    private final ScheduledThreadPoolExecutor link;
    private final ThreadPoolExecutor handlers;
    /** Its threads make room for another while they wait in {@code join}, so a callback may wait for a request. */
    private final ForkJoinPool callbacks;

    private final Log log;

    Threads(String serverId, Log log) {
        this.log = log;
        var discard = new ThreadPoolExecutor.DiscardPolicy();
        link = new ScheduledThreadPoolExecutor(1, remembering(named("craftbus-" + serverId + "-link")), discard);
        link.setRemoveOnCancelPolicy(true);
        handlers = new ThreadPoolExecutor(
                1,
                1,
                0,
                TimeUnit.SECONDS,
                new LinkedBlockingQueue<>(),
                remembering(named("craftbus-" + serverId + "-handlers")),
                discard);
        callbacks = new ForkJoinPool(
                CALLBACK_THREADS,
                pool -> {
                    var thread = new ForkJoinWorkerThread(pool) {};
                    thread.setName("craftbus-" + serverId + "-callbacks");
                    return remember(thread);
                },
                null,
                true);
    }

    static ThreadFactory named(String name) {
        return work -> {
            var thread = new Thread(work, name);
            thread.setDaemon(true);
            return thread;
        };
    }

    /** The link's thread never runs a user's code, so nothing holds up its pings. */
    void onLink(Runnable work) {
        link.execute(guarded(work));
    }

    Future<?> after(long ms, Runnable work) {
        return link.schedule(guarded(work), ms, TimeUnit.MILLISECONDS);
    }

    Future<?> every(long ms, Runnable work) {
        return link.scheduleWithFixedDelay(guarded(work), ms, ms, TimeUnit.MILLISECONDS);
    }

    void onHandlers(Runnable work) {
        handlers.execute(work);
    }

    /** The future to give a user, whose callbacks then stay off the link's threads. */
    <T> CompletableFuture<T> forUser(CompletableFuture<T> own) {
        var given = new CompletableFuture<T>();
        own.whenComplete((value, error) -> {
            Runnable settle = error == null ? () -> given.complete(value) : () -> given.completeExceptionally(error);
            try {
                callbacks.execute(settle);
            } catch (RejectedExecutionException stopped) {
                settle.run();
            }
        });
        return given;
    }

    /** Ends each thread once it is idle. */
    void stop() {
        link.shutdown();
        link.getQueue().clear();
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
                .forEach(thread ->
                        log.warn(thread.getName() + " is still in a handler or callback that ignores its interrupt"));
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

    private ThreadFactory remembering(ThreadFactory factory) {
        return work -> remember(factory.newThread(work));
    }

    private <T extends Thread> T remember(T thread) {
        started.removeIf(other -> other.getState() == Thread.State.TERMINATED);
        started.add(thread);
        return thread;
    }
}
