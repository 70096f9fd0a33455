package dev.craftbus.internal.base;

import java.util.ArrayDeque;
import java.util.Iterator;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** A bounded queue of calls to a user's code, which an executor runs one at a time and in order. */
public final class Lane {
    /** What may wait behind the calls that are being run. */
    private static final int MAX_WAITING = 100_000;

    private static final long MAX_WAITING_CHARS = 16 << 20;
    /** A given executor may be the game's thread, which gets its turn again after this. */
    private static final long SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

    /** A burst is queued as one, since a lock and a wake-up for each message would be most of its cost. */
    private record Burst<T>(Iterator<T> values, Consumer<T> call) {
        /** False if that was the last. */
        boolean runNext() {
            call.accept(values.next());
            return values.hasNext();
        }
    }

    private final Executor executor;
    private final Runnable overflowed;
    private Queue<Burst<?>> waiting = new ArrayDeque<>();
    private Queue<Burst<?>> taken = new ArrayDeque<>();
    private int waitingCalls;
    private long waitingChars;
    private boolean scheduled;
    private boolean overflowQueued;

    /** After calls have been dropped, {@code overflowed} runs in the lane, so a re-read from there covers them. */
    public Lane(Executor executor, Runnable overflowed) {
        this.executor = executor;
        this.overflowed = overflowed;
    }

    /** False if the job was dropped. {@code chars} is the size of the text that the job holds. */
    public boolean offer(Runnable job, int chars) {
        return offerAll(List.of(job), Runnable::run, chars);
    }

    /** One call for each value. The lane keeps the list. False if any call was dropped. */
    public <T> boolean offerAll(List<T> values, Consumer<T> call, int chars) {
        boolean allFit = queue(values, call, chars);
        // Outside the lock, which is the first thing that the woken thread needs.
        if (claimTurn()) executor.execute(this::drain);
        return allFit;
    }

    private synchronized <T> boolean queue(List<T> values, Consumer<T> call, int chars) {
        int room = waitingChars + chars > MAX_WAITING_CHARS ? 0 : MAX_WAITING - waitingCalls;
        int fitting = Math.min(values.size(), room);
        if (fitting > 0) {
            waitingCalls += fitting;
            waitingChars += chars;
            waiting.add(new Burst<>(values.subList(0, fitting).iterator(), call));
        }
        if (fitting < values.size() && !overflowQueued) {
            overflowQueued = true;
            waiting.add(new Burst<>(List.of(this).iterator(), Lane::reportOverflow));
        }
        return fitting == values.size();
    }

    private synchronized boolean claimTurn() {
        if (scheduled || waiting.isEmpty()) return false;
        scheduled = true;
        return true;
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
            if (!taken.element().runNext()) taken.remove();
            // A careless call's interrupt flag must not reach the next.
            Thread.interrupted();
            if (executor instanceof GivenExecutor && System.nanoTime() - started > SLICE_NANOS) {
                executor.execute(this::drain);
                return;
            }
        }
    }

    private synchronized boolean takeWaiting() {
        Queue<Burst<?>> empty = taken;
        taken = waiting;
        waiting = empty;
        waitingCalls = 0;
        waitingChars = 0;
        scheduled = !taken.isEmpty();
        return scheduled;
    }
}
