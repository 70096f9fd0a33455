package dev.craftbus.internal.base;

import java.util.concurrent.ThreadLocalRandom;

public final class Backoff {
    private Backoff() {}

    /** Doubles from 200 ms to {@code maxMs}, less up to half at random, so that members do not retry in step. */
    public static long millis(int failures, long maxMs) {
        return (long) (Math.min(maxMs, 200 * Math.pow(2, failures))
                * ThreadLocalRandom.current().nextDouble(0.5, 1));
    }
}
