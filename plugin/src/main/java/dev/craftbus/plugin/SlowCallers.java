package dev.craftbus.plugin;

import io.netty.channel.Channel;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * The callers that are not reading what the relay has sent. The relay may have hung up on them, so its own limits no longer
 * bound the proxy's memory that they hold. These limits do.
 */
final class SlowCallers {
    private static final int MAX_CALLERS = 256, MAX_SECONDS = 30;

    /** The oldest is first. */
    private final Map<Channel, Future<?>> deadlines = new LinkedHashMap<>();

    void add(Channel caller) {
        Channel oldest;
        synchronized (this) {
            if (deadlines.containsKey(caller)) return;
            deadlines.put(caller, caller.eventLoop().schedule(() -> cut(caller), MAX_SECONDS, TimeUnit.SECONDS));
            if (deadlines.size() <= MAX_CALLERS) return;
            oldest = deadlines.keySet().iterator().next();
        }
        cut(oldest);
    }

    synchronized void remove(Channel caller) {
        Future<?> deadline = deadlines.remove(caller);
        if (deadline != null) deadline.cancel(false);
    }

    private void cut(Channel caller) {
        remove(caller);
        caller.close();
    }
}
