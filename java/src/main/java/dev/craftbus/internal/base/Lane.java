package dev.craftbus.internal.base;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** A bounded queue of calls to a user's code, which an executor runs one at a time and in order. */
public final class Lane {
    /** What may wait behind the jobs that are being run. */
    private static final int MAX_WAITING = 100_000;

    private static final long MAX_WAITING_CHARS = 16 << 20;
    /** A given executor may be the game's thread, which gets its turn again after this. */
    private static final long SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

    private final Executor executor;
    private final Runnable overflowed;
    private Queue<Runnable> waiting = new ArrayDeque<>();
    private Queue<Runnable> taken = new ArrayDeque<>();
    private long waitingChars;
    private boolean scheduled;
    private boolean overflowQueued;

    /** After jobs have been dropped, {@code overflowed} runs in the lane, so a re-read from there covers them. */
    public Lane(Executor executor, Runnable overflowed) {
        this.executor = executor;
        this.overflowed = overflowed;
    }

    /** False if the job was dropped. {@code chars} is the size of the text that the job holds. */
    public synchronized boolean offer(Runnable job, int chars) {
        boolean fits = waiting.size() < MAX_WAITING && waitingChars + chars <= MAX_WAITING_CHARS;
        if (fits) {
            waiting.add(job);
            waitingChars += chars;
        } else if (!overflowQueued) {
            overflowQueued = true;
            waiting.add(this::reportOverflow);
        }
        if (!scheduled) wakeIfNeeded();
        return fits;
    }

    /** Runs {@code offers} with the executor left asleep, since waking it for each message is the main cost. */
    public void gathering(Runnable offers) {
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
        if (scheduled) executor.execute(this::drain);
    }

    private void reportOverflow() {
        synchronized (this) {
            overflowQueued = false;
        }
        overflowed.run();
    }

    private void drain() {
        long started = System.nanoTime();
        while (!taken.isEmpty() || takeWaiting()) {
            taken.remove().run();
            // A careless job's interrupt flag must not reach the next.
            Thread.interrupted();
            if (executor instanceof GivenExecutor && System.nanoTime() - started > SLICE_NANOS) {
                executor.execute(this::drain);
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
