package dev.craftbus.internal.cache;

import dev.craftbus.internal.base.Workers;
import java.util.concurrent.ThreadLocalRandom;

/** When a cache re-reads after a gap. It needs the lock of {@link Loads}. */
final class Rereads {
    /** Every member hears of a gap at once, so each waits a random part of this. */
    private static final long JITTER_MS = 1000;
    /** This many re-reads may follow each other at once. After that, gaps merge into one at each {@code PACE_MS}. */
    private static final int BURST = 3;

    private static final long PACE_MS = 5000;

    private final Workers workers;
    private final Runnable reread;
    private long burstBackAt = Workers.now();
    private boolean isDue;

    /** {@code reread} runs on the timer thread, and must call {@link #begun}. */
    Rereads(Workers workers, Runnable reread) {
        this.workers = workers;
        this.reread = reread;
    }

    /** A re-read that is under way has had its random wait, so the next goes back to the pinned keys at once. */
    void request(boolean isUnderWay) {
        if (isDue) return;
        isDue = true;
        long paced = Math.max(0, burstBackAt - Workers.now() - (BURST - 1) * PACE_MS);
        workers.soon(paced + (isUnderWay ? 0 : ThreadLocalRandom.current().nextLong(JITTER_MS)), reread);
    }

    void begun() {
        isDue = false;
        burstBackAt = Math.max(burstBackAt, Workers.now()) + PACE_MS;
    }
}
