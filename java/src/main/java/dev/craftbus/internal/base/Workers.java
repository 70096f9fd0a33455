package dev.craftbus.internal.base;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;

/**
 * The threads of one registration, cache, directory or set of leases. Each thread starts when it is first needed, and
 * {@link #stop} ends them all. One timer thread runs the library's own short jobs in order, and never a user's code.
 */
public final class Workers {
    private static final int CALLBACK_THREADS = 8;
    private static final long IDLE_SECONDS = 30;
    private static final long INTERRUPTED_MS = 200;

    private final Set<Thread> started = ConcurrentHashMap.newKeySet();
    private final List<ExecutorService> singles = new CopyOnWriteArrayList<>();
    private final String name;
    private final Log log;
    private final Observer observer;
    private final ScheduledThreadPoolExecutor timer;
    private final ThreadPoolExecutor pool;
    /** Its threads make room for another while they wait in {@code join}, so a callback may wait for another future. */
    private final ForkJoinPool callbacks;

    public Workers(String name, Log log, Observer observer) {
        this.name = "craftbus-" + name;
        this.log = log;
        this.observer = observer;
        timer = new ScheduledThreadPoolExecutor(1, threads("timer"), new ThreadPoolExecutor.DiscardPolicy());
        timer.setRemoveOnCancelPolicy(true);
        timer.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
        pool = new ThreadPoolExecutor(
                0, Integer.MAX_VALUE, IDLE_SECONDS, SECONDS, new SynchronousQueue<>(), threads("worker"));
        callbacks = new ForkJoinPool(
                CALLBACK_THREADS, owner -> own(new ForkJoinWorkerThread(owner) {}, "callbacks"), null, true);
    }

    /** Milliseconds, on a clock that never goes back. */
    public static long now() {
        return NANOSECONDS.toMillis(System.nanoTime());
    }

    /** Runs the job with this thread's interrupt flag put aside. */
    public static void uninterrupted(Runnable job) {
        boolean wasInterrupted = Thread.interrupted();
        try {
            job.run();
        } finally {
            if (wasInterrupted) Thread.currentThread().interrupt();
        }
    }

    /** The same for a user's code, and a flag that it sets does not reach what runs next. */
    static void isolated(Runnable job) {
        uninterrupted(() -> {
            job.run();
            Thread.interrupted();
        });
    }

    /** On the timer thread. */
    public void soon(Runnable job) {
        soon(0, job);
    }

    /** On the timer thread, for a job that is only being gathered or spread out. A test's {@code settle} waits for it. */
    public void soon(long ms, Runnable job) {
        after(ms, counted(job));
    }

    /** On the timer thread, for a timeout or a retry, which {@code settle} does not wait for. */
    public Future<?> after(long ms, Runnable job) {
        return timer.schedule(guarded(job), ms, MILLISECONDS);
    }

    /** Completes on the timer thread, as a job of {@link #after} runs. */
    public CompletableFuture<Void> pause(long ms) {
        var paused = new CompletableFuture<Void>();
        after(ms, () -> paused.complete(null));
        return paused;
    }

    public Future<?> every(long ms, Runnable job) {
        return timer.scheduleWithFixedDelay(guarded(job), ms, ms, MILLISECONDS);
    }

    /** At once, on a thread that the job may block, also after {@link #stop}. Callers limit their jobs. */
    public void blocking(Runnable job) {
        pool.execute(counted(guarded(job)));
    }

    /** One more thread, which runs jobs in order until {@link #stop}. */
    public Executor thread(String role) {
        var single = new ThreadPoolExecutor(
                1, 1, 0, SECONDS, new LinkedBlockingQueue<>(), threads(role), new ThreadPoolExecutor.DiscardPolicy());
        singles.add(single);
        return job -> single.execute(counted(guarded(job)));
    }

    /** The future to give a user, whose callbacks then hold none of the library's threads or locks. */
    public <T> CompletableFuture<T> forUser(CompletableFuture<T> own) {
        var given = new CompletableFuture<T>();
        own.whenComplete((value, failure) -> {
            Runnable settle = failure == null
                    ? () -> given.complete(value)
                    : () -> given.completeExceptionally(Log.causeOf(failure));
            try {
                callbacks.execute(counted(() -> isolated(settle)));
            } catch (RejectedExecutionException stopped) {
                settle.run();
            }
        });
        return given;
    }

    /** Ends each thread once it is idle. */
    public void stop() {
        timer.shutdown();
        singles.forEach(ExecutorService::shutdown);
        callbacks.shutdown();
        pool.setKeepAliveTime(1, NANOSECONDS);
        observer.stopped(this);
    }

    public boolean isStopped() {
        return timer.isShutdown();
    }

    /** After {@link #stop}, waits for the threads to end, and interrupts those that are still busy at the deadline. */
    public void join(Deadline deadline) {
        others().forEach(deadline::await);
        others().forEach(Thread::interrupt);
        others().forEach(Deadline.in(INTERRUPTED_MS)::await);
        others().forEach(thread -> log.warn(thread.getName() + " is still running, and ignores its interrupt"));
    }

    /** A test's {@code settle} waits until the result has been run. */
    Runnable counted(Runnable job) {
        return observer.count(this, job);
    }

    private Runnable guarded(Runnable job) {
        return () -> {
            try {
                job.run();
            } catch (RuntimeException error) {
                log.warn("A job of " + name + " failed", error);
            }
        };
    }

    private List<Thread> others() {
        return started.stream()
                .filter(thread -> thread.isAlive() && thread != Thread.currentThread())
                .toList();
    }

    private ThreadFactory threads(String role) {
        return job -> own(new Thread(job), role);
    }

    private <T extends Thread> T own(T thread, String role) {
        thread.setName(name + "-" + role);
        thread.setDaemon(true);
        started.removeIf(other -> other.getState() == Thread.State.TERMINATED);
        started.add(thread);
        return thread;
    }
}
