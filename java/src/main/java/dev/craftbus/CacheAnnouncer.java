package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.LinkedHashSet;
import java.util.Set;

/** Publishes changed keys, and keeps those that the link could not take until it can. */
final class CacheAnnouncer {
    /** Past this, one gap makes the other members re-read everything of this type instead. */
    static final int MAX_PENDING = 10_000;

    private static final long RETRY_NANOS = MILLISECONDS.toNanos(20);

    /** Polled, because a bus whose backlog overflows may drop the event that says it is back. */
    private static final long BLOCKED_NANOS = MILLISECONDS.toNanos(250);

    private final Set<Message> pending = new LinkedHashSet<>();
    private final MessageBus bus;
    private final String type;
    private final Message gap;
    private final CacheThreads.Alarm retry;

    CacheAnnouncer(MessageBus bus, String type, CacheThreads threads) {
        this.bus = bus;
        this.type = type;
        gap = new Message(Reserved.GAP, bus.serverId(), type);
        retry = threads.new Alarm(this::retry);
    }

    void announce(String key) {
        send(new Message(type, bus.serverId(), key));
    }

    void announceAll() {
        send(gap);
    }

    /** Call it once the clock has stopped. Returns false if the others could not be told. */
    boolean close() {
        return take() == null || bus.attempt(gap) != Attempt.UNSENT;
    }

    private boolean send(Message message) {
        if (bus.attempt(message) != Attempt.UNSENT) return true;
        synchronized (this) {
            // The keys are kept beside a gap, because a StoneLib plugin understands only them.
            pending.add(pending.size() < MAX_PENDING || pending.contains(message) ? message : gap);
        }
        retry.setIfIdle(BLOCKED_NANOS);
        return false;
    }

    private void retry() {
        if (!bus.connected()) {
            retry.setIfIdle(BLOCKED_NANOS);
            return;
        }
        // Taken out first: a change made while it is being sent needs a message of its own.
        Message message = take();
        if (message != null && send(message)) retry.setNoLaterThan(RETRY_NANOS);
    }

    private synchronized Message take() {
        if (pending.isEmpty()) return null;
        Message first = pending.contains(gap) ? gap : pending.iterator().next();
        pending.remove(first);
        return first;
    }
}
