package dev.craftbus.internal.link;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.internal.wire.Control;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;

/** Up to when a link has heard all that was published. Only {@link #deafFor} is safe from any thread. */
public final class Hearing {
    public static final long ALWAYS = Long.MAX_VALUE;
    private static final String EVERY_TYPE = "";

    private final LongSupplier clock;
    /** Null until the first subscription. */
    private volatile Long heardUntil;
    /** By type, when the relay itself stopped hearing. */
    private volatile Map<String, Long> relayDeafSince = Map.of();

    Hearing(LongSupplier clock) {
        this.clock = clock;
    }

    /** In nanoseconds, and not above 0 while it hears. */
    long deafFor(String type, long now) {
        Long until = heardUntil;
        if (until == null) return ALWAYS;
        Map<String, Long> relay = relayDeafSince;
        return now - Math.min(until, Math.min(relay.getOrDefault(type, until), relay.getOrDefault(EVERY_TYPE, until)));
    }

    /** Nothing says that the link has stalled until the next ping's pong is due. */
    void heard(long at) {
        heardUntil = at + MILLISECONDS.toNanos(Link.TICK_MS);
    }

    void lost() {
        if (heardUntil != null) heardUntil = Math.min(heardUntil, clock.getAsLong());
    }

    void relayDeaf(List<Control> causes) {
        var since = new HashMap<String, Long>();
        for (Control cause : causes) {
            long at = clock.getAsLong() - MILLISECONDS.toNanos(cause.number("ms"));
            since.merge(cause.text("type", EVERY_TYPE), at, Math::min);
        }
        relayDeafSince = since;
    }
}
