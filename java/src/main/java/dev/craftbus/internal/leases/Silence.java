package dev.craftbus.internal.leases;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Row;

/**
 * For how long an owner has given no answer in the table. The bus can shorten the wait, but only this silence allows force.
 * The lock of its follower guards it.
 */
final class Silence {
    /** An owner that is off the bus may miss one check, and then has this long for its answer to land. */
    private static final long ANSWER_MS = 300;

    /** What the bus says of an owner. */
    enum Word {
        /** It has the lease, and has not saved yet. */
        WORKING,
        /** A server with its id does not have the lease. That may be a twin, or the owner after a restart. */
        LET_GO,
        /** No server has its id. The owner's link may only be cut. */
        ABSENT,
        UNKNOWN
    }

    /** The time between reads of the owner's row. */
    final long pollMs;
    /** The silence that allows force, whatever the bus says. */
    final long frozenAfter;

    Word word = Word.UNKNOWN;
    private final long deadAfter;
    /** Only time in which the database was seen to work counts, so that its outage does not pass for the owner's death. */
    private long ms;

    private long seenAt = Workers.now();

    Silence(Row row, long takeOverMs) {
        pollMs = row.checkEvery() / Watch.POLLS_PER_CHECK;
        deadAfter = 2 * row.checkEvery() + ANSWER_MS;
        frozenAfter = Math.max(deadAfter, takeOverMs);
    }

    boolean allowsForce() {
        return ms >= (word == Word.LET_GO || word == Word.ABSENT ? deadAfter : frozenAfter);
    }

    /** The row has been read again. */
    void grow() {
        long now = Workers.now();
        ms += Math.min(now - seenAt, pollMs + Watch.FIRST_POLL_MS);
        seenAt = now;
    }

    void reset() {
        ms = 0;
        seenAt = Workers.now();
    }
}
