package dev.craftbus.internal.cache;

import static java.util.concurrent.TimeUnit.SECONDS;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import java.util.concurrent.Future;
import java.util.function.LongSupplier;

/** While its member cannot hear, a cache trusts a value only briefly, and renews its pinned keys by the clock. */
final class Deafness {
    private static final long TRUST_NANOS = SECONDS.toNanos(5);
    /** Early enough to land before the trust has run out. */
    private static final long RENEW_NANOS = SECONDS.toNanos(4);
    /** Deafness is silence, so no event marks its start. */
    private static final long LOOK_MS = 250;

    private final Member member;
    private final LongSupplier clock;
    private final String type;
    private final Workers workers;
    private final Runnable renew;
    private Future<?> looking;
    private int pins;
    private long renewAt;

    Deafness(Member member, String type, Workers workers, Runnable renew) {
        this.member = member;
        this.type = type;
        this.workers = workers;
        this.renew = renew;
        clock = member.clock();
        renewAt = clock.getAsLong();
    }

    /** Of a value this many nanoseconds old. It takes no lock. */
    boolean distrusts(long age, long now) {
        return age >= TRUST_NANOS && member.deafFor(type, now) >= TRUST_NANOS;
    }

    /** This and {@link #released} need the lock of {@link Loads}. */
    void pinned() {
        if (pins++ == 0) looking = workers.every(LOOK_MS, this::look);
    }

    void released() {
        if (--pins == 0) looking.cancel(false);
    }

    private void look() {
        long now = clock.getAsLong();
        if (now < renewAt || member.deafFor(type, now) < TRUST_NANOS) return;
        renewAt = now + RENEW_NANOS;
        renew.run();
    }
}
