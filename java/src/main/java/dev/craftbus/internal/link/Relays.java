package dev.craftbus.internal.link;

import dev.craftbus.CraftbusException;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.socket.Faults;
import java.io.IOException;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.logging.Level;

/** Which relay to dial and when, and what the log says of those that fail. It has no socket or clock. */
final class Relays {
    /** The wait is a quarter of the outage so far, within these bounds, so a short outage is not made much longer. */
    private static final long MIN_WAIT_MS = 100, MAX_WAIT_MS = 3000;
    /** A link that is cut sooner than this does not end an outage, or it would be redialled at once for ever. */
    private static final long LASTING_MS = 500;

    /** Only an admin can end a refusal, and the relay logs each one. */
    private static final long REFUSED_WAIT_MS = 10_000;

    private final List<URI> urls;
    private final Log log;
    /** The last failure of each relay since a link last worked. */
    private final Map<URI, Exception> faults = new HashMap<>();

    private int current;
    private Long openedAt;
    private Long downSince;

    Relays(List<URI> urls, Log log) {
        this.urls = urls;
        this.log = log;
    }

    URI url() {
        return urls.get(current);
    }

    String name() {
        return "the relay at " + url().getScheme() + "://" + url().getAuthority();
    }

    void opened(long now) {
        openedAt = now;
    }

    void works() {
        if (!faults.isEmpty()) log.at(Level.INFO, "Connected to " + name());
        faults.clear();
    }

    /** One relay of several may only be waiting for its reload. */
    boolean allRefuse() {
        return urls.stream().allMatch(url -> faults.get(url) instanceof CraftbusException);
    }

    static long refusedWait() {
        return ThreadLocalRandom.current().nextLong(REFUSED_WAIT_MS / 2, REFUSED_WAIT_MS);
    }

    Exception silence(boolean wasGranted) {
        String why = "it stopped answering";
        return wasGranted ? new IOException(why) : Faults.unreached(why, url());
    }

    /** Moves to the next relay, and returns the milliseconds to wait. It logs each new cause, not each try. */
    long failed(Exception cause, long now) {
        Exception earlier = faults.put(url(), cause);
        if (earlier == null || !earlier.getMessage().equals(cause.getMessage())) {
            String next = urls.size() > 1 ? "Trying the others too" : "Waiting for it, and retrying";
            log.at(
                    cause instanceof CraftbusException ? Level.SEVERE : Level.WARNING,
                    "No connection to " + name() + ": " + cause.getMessage() + ". " + next);
        }
        if (downSince == null || (openedAt != null && now - openedAt >= LASTING_MS)) downSince = now;
        openedAt = null;
        current = (current + 1) % urls.size();
        long wait = Math.min(MAX_WAIT_MS, Math.max(MIN_WAIT_MS, (now - downSince) / 4));
        return ThreadLocalRandom.current().nextLong(wait / 2, wait) / urls.size();
    }
}
