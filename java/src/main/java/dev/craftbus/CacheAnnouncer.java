package dev.craftbus;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.Supplier;

/** Tells every cache of changed keys, on this bus and beyond, and keeps those that the link could not take until it can. */
final class CacheAnnouncer {
    /** Past this, one gap makes the other members re-read everything of this type instead. */
    static final int MAX_PENDING = 10_000;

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
        retry = threads.new Alarm(this, this::retry);
    }

    Writes.Write begin(String key) {
        return bus.beginWrite(message(key));
    }

    void end(String key, Writes.Write write) {
        announce(message(key), write.announce());
    }

    void announce(String key) {
        announce(message(key), () -> bus.attempt(message(key)));
    }

    void announceAll() {
        bus.member().doubted.tell(type);
        if (bus.attempt(gap) == Attempt.UNSENT) keep(gap);
    }

    /** Call it once the timer has stopped. Returns false if the others could not be told. */
    boolean close() {
        return take() == null || bus.attempt(gap) != Attempt.UNSENT;
    }

    private Message message(String key) {
        return new Message(type, bus.serverId(), key);
    }

    private void announce(Message message, Supplier<Attempt> send) {
        bus.member().arrived.tell(message);
        if (send.get() == Attempt.UNSENT) keep(message);
    }

    private synchronized void keep(Message message) {
        // The keys are kept beside a gap, because a StoneLib plugin understands only them.
        pending.add(pending.size() < MAX_PENDING || pending.contains(message) ? message : gap);
        retry.setIfIdle(BLOCKED_NANOS);
    }

    private void retry() {
        while (!pending.isEmpty() && bus.connected()) {
            Message message = take();
            if (bus.attempt(message) != Attempt.UNSENT) continue;
            pending.add(message);
            break;
        }
        if (!pending.isEmpty()) retry.setIfIdle(BLOCKED_NANOS);
    }

    private synchronized Message take() {
        if (pending.isEmpty()) return null;
        Message first = pending.contains(gap) ? gap : pending.iterator().next();
        pending.remove(first);
        return first;
    }
}
