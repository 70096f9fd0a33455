package dev.craftbus;

import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A limit that several waits share. An interrupt ends a wait early, and stays set. */
record Deadline(long nanoTime) {
    static Deadline in(long ms) {
        return new Deadline(System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(ms));
    }

    static long requireMillis(Duration timeout) {
        if (timeout.toMillis() < 1) throw new IllegalArgumentException("The timeout must be at least 1 ms");
        return timeout.toMillis();
    }

    /** Whether the work succeeded in time. */
    boolean await(Future<?> work) {
        try {
            work.get(nanoTime - System.nanoTime(), TimeUnit.NANOSECONDS);
            return true;
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            return false;
        } catch (ExecutionException | TimeoutException failed) {
            return false;
        }
    }

    void await(Thread thread) {
        try {
            TimeUnit.NANOSECONDS.timedJoin(thread, nanoTime - System.nanoTime());
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
