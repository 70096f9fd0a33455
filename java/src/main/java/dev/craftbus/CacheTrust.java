package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import dev.craftbus.CacheEntry.Stamp;
import java.util.concurrent.ThreadLocalRandom;

/**
 * How long a load can be trusted, and when to re-read keys that no message has named: all of them after a gap, and
 * the pinned ones while the bus is deaf. The questions take no lock, and the rest needs the given one.
 */
final class CacheTrust {
    private static final long DEAF_NANOS = SECONDS.toNanos(5);
    private static final long DEAF_RENEWAL_NANOS = SECONDS.toNanos(4);
    private static final long JITTER_NANOS = SECONDS.toNanos(1);
    private static final long CHECK_NANOS = MILLISECONDS.toNanos(250);

    /** This many re-reads may follow each other at once, and then one at each {@code PACE_NANOS}. */
    private static final int BURST = 3;

    private static final long PACE_NANOS = SECONDS.toNanos(5);

    private final CacheOptions<?> options;
    private final CacheEntries<?> entries;
    private final Runnable wake;
    private final CacheThreads.Alarm reread;
    private final CacheThreads.Alarm renew;
    /** Counts the gaps. */
    private volatile long epoch;

    private long burstBackAt;
    private long renewAt;

    CacheTrust(CacheOptions<?> options, CacheEntries<?> entries, CacheThreads threads, Object lock, Runnable wake) {
        this.options = options;
        this.entries = entries;
        this.wake = wake;
        reread = threads.new Alarm(lock, this::reread);
        renew = threads.new Alarm(lock, this::renew);
        burstBackAt = renewAt = options.now();
    }

    Stamp stamp(CacheEntry<?> entry) {
        return new Stamp(entry.version, epoch, options.now());
    }

    /** Whether no change or gap is known since the load began. */
    boolean isCurrent(CacheEntry<?> entry, Stamp stamp) {
        return stamp.version() == entry.version && stamp.epoch() == epoch;
    }

    boolean isTooOld(Stamp stamp, long now) {
        long age = now - stamp.nanoTime();
        return age >= options.maxAgeNanos() || (age >= DEAF_NANOS && isDeaf(now));
    }

    /** Every member hears of a gap at once, so each waits a random time, unless it already has. */
    void gap() {
        epoch++;
        if (entries.rereading()) reread();
        else {
            reread.setIfIdle(ThreadLocalRandom.current().nextLong(JITTER_NANOS));
            reread.countPending();
        }
    }

    void watchPins() {
        renew.setIfIdle(CHECK_NANOS);
    }

    private boolean isDeaf(long now) {
        return options.bus().deafFor(options.type(), now) >= DEAF_NANOS;
    }

    private void reread() {
        long now = options.now();
        if (burstBackAt - now > (BURST - 1) * PACE_NANOS) reread.setIfIdle(CHECK_NANOS);
        else if (entries.rereadBefore(epoch)) {
            burstBackAt = Math.max(burstBackAt, now) + PACE_NANOS;
            wake.run();
        }
    }

    private void renew() {
        if (entries.pins == 0) return;
        watchPins();
        long now = options.now();
        if (now < renewAt || !isDeaf(now)) return;
        renewAt = now + DEAF_RENEWAL_NANOS;
        entries.renewPinned();
        wake.run();
    }
}
