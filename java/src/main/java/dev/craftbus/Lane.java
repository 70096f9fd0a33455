package dev.craftbus;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/** Runs a user's handlers and listeners one at a time, in order, and never on a thread of the link. */
final class Lane {
    /** What may wait behind those being handled. */
    static final int MAX_WAITING = 100_000;

    private static final long MAX_WAITING_CHARS = 16 << 20;
    /** A given executor may be the game's thread, which gets its turn again after this. */
    private static final long SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

    private static final long RETRY_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final Threads threads;
    private final Executor executor;
    private final Log log;
    private final Runnable overflowed;
    private Queue<Runnable> waiting = new ArrayDeque<>();
    private Queue<Runnable> taken = new ArrayDeque<>();
    private long waitingChars;
    private boolean scheduled;
    private boolean overflowQueued;
    /** A turn is due on the given executor. Of the tasks that it was handed, the first to start takes it. */
    private final AtomicBoolean turnDue = new AtomicBoolean();

    private volatile long handedAt;
    private volatile long patienceNanos;

    /** Without an {@code executor}, it uses the handlers' thread. */
    Lane(Threads threads, Executor executor, Log log, Runnable overflowed) {
        this.threads = threads;
        this.executor = executor;
        this.log = log;
        this.overflowed = overflowed;
    }

    /** False if it was dropped. {@code overflowed} then runs later, so a re-read from there covers it. */
    synchronized boolean offer(Runnable work, int chars) {
        boolean fits = waiting.size() < MAX_WAITING && waitingChars + chars <= MAX_WAITING_CHARS;
        if (fits) {
            waiting.add(work);
            waitingChars += chars;
        } else if (!overflowQueued) {
            overflowQueued = true;
            waiting.add(this::reportOverflow);
        }
        if (!scheduled) schedule();
        scheduled = true;
        return fits;
    }

    /** Runs {@code offers} with the handlers' thread left asleep, since waking it for each message is the main cost. */
    void gathering(Runnable offers) {
        boolean wasIdle;
        synchronized (this) {
            wasIdle = !scheduled;
            scheduled = true;
        }
        try {
            offers.run();
        } finally {
            if (wasIdle) wakeIfNeeded();
        }
    }

    private synchronized void wakeIfNeeded() {
        scheduled = !waiting.isEmpty();
        if (scheduled) schedule();
    }

    private void reportOverflow() {
        synchronized (this) {
            overflowQueued = false;
        }
        log.warnQuietly("overflow", "The handlers fell too far behind, so messages were dropped and a gap follows");
        overflowed.run();
    }

    /** An executor may drop a task, as Bukkit's {@code cancelTasks} does. One that is only stalled gets few more. */
    void checkExecutor() {
        if (turnDue.get() && System.nanoTime() - handedAt > patienceNanos) handOver(2 * patienceNanos);
    }

    private void schedule() {
        if (executor == null) threads.onHandlers(this::drain);
        else {
            turnDue.set(true);
            handOver(RETRY_NANOS);
        }
    }

    private void handOver(long patience) {
        handedAt = System.nanoTime();
        patienceNanos = patience;
        // Not from the caller's thread, as the executor may block, or run the work at once.
        threads.onHandlers(() -> {
            try {
                executor.execute(() -> {
                    if (turnDue.getAndSet(false)) drain();
                });
            } catch (RuntimeException refused) {
                log.warnQuietly(
                        "executor", "The executor refused to run handlers, so they wait: " + Log.reasonOf(refused));
                patienceNanos = RETRY_NANOS;
            }
        });
    }

    private void drain() {
        long started = System.nanoTime();
        while (!taken.isEmpty() || takeWaiting()) {
            Threads.isolated(taken.remove());
            if (executor != null && System.nanoTime() - started > SLICE_NANOS) {
                schedule();
                return;
            }
        }
    }

    private synchronized boolean takeWaiting() {
        Queue<Runnable> empty = taken;
        taken = waiting;
        waiting = empty;
        waitingChars = 0;
        scheduled = !taken.isEmpty();
        return scheduled;
    }
}
