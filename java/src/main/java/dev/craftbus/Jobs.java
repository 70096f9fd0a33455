package dev.craftbus;

import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** Counts the work that one set of threads is given and finishes, so that a {@link MemoryNetwork} can tell it is idle. */
final class Jobs {
    private final AtomicLong given = new AtomicLong();
    private final AtomicLong done = new AtomicLong();

    /** A job may give another to any set, so every end is counted before any start. */
    static boolean idle(List<Jobs> sets) {
        long ended = sets.stream().mapToLong(set -> set.done.get()).sum();
        return ended == sets.stream().mapToLong(set -> set.given.get()).sum();
    }

    /** What it returns must be run once, for as long as this is among a member's. */
    Runnable count(Runnable job) {
        given.incrementAndGet();
        return () -> {
            try {
                job.run();
            } finally {
                done.incrementAndGet();
            }
        };
    }
}
