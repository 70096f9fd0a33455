package dev.craftbus.internal.base;

import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A limit that several waits share, by {@link Workers#now}. An interrupt ends a wait early, and stays set. */
public record Deadline(long at) {
    /** Longer than any process runs, and short enough for sums not to overflow. */
    private static final long FOR_EVER_MS = 1L << 42;

    public static final Deadline NEVER = in(FOR_EVER_MS);

    public static Deadline in(long ms) {
        return new Deadline(Workers.now() + Math.min(ms, FOR_EVER_MS));
    }

    public static Deadline in(Duration limit) {
        if (limit.isNegative()) throw new IllegalArgumentException("The limit must not be negative: " + limit);
        return in(TimeUnit.MILLISECONDS.convert(limit));
    }

    /** This deadline, or {@code ms} from now if that is sooner. */
    public Deadline orIn(long ms) {
        return new Deadline(Math.min(at, in(ms).at));
    }

    public long msLeft() {
        return at - Workers.now();
    }

    /** Whether the work succeeded in time. */
    public boolean await(Future<?> work) {
        try {
            work.get(msLeft(), TimeUnit.MILLISECONDS);
            return true;
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            return false;
        } catch (ExecutionException | TimeoutException failed) {
            return false;
        }
    }

    public void await(Thread thread) {
        try {
            TimeUnit.MILLISECONDS.timedJoin(thread, msLeft());
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
