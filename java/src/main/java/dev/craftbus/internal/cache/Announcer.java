package dev.craftbus.internal.cache;

import dev.craftbus.Message;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.bus.Watcher;
import dev.craftbus.internal.link.Attempt;
import dev.craftbus.internal.link.Writes;
import dev.craftbus.internal.wire.Reserved;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.Supplier;

/** Tells every cache of changed keys, on this bus and beyond, and keeps those that the link could not take until it can. */
public final class Announcer implements Watcher {
    /** Past this, one gap makes the other members re-read everything of this type instead. */
    private static final int MAX_PENDING = 10_000;

    /** The wait for room, while the link is up and can hold no more. */
    private static final long FULL_MS = 250;

    private final Set<Message> pending = new LinkedHashSet<>();
    private final Member member;
    private final String type;
    private final Message gap;
    private final Workers workers;
    private boolean isRetryDue;

    public Announcer(Member member, String type, Workers workers) {
        this.member = member;
        this.type = type;
        this.workers = workers;
        gap = new Message(Reserved.GAP, member.serverId(), type);
    }

    @Override
    public void linked() {
        workers.soon(this::retry);
    }

    Writes.Write begin(String key) {
        return member.beginWrite(message(key));
    }

    void end(String key, Writes.Write write) {
        announce(message(key), write.announce());
    }

    public void announce(String key) {
        announce(message(key), () -> member.attempt(message(key)));
    }

    public void announceAll() {
        member.tellWatchers(watcher -> watcher.doubted(type));
        if (member.attempt(gap) == Attempt.UNSENT) keep(gap);
    }

    /** Call it once the timer has stopped. Returns false if the others could not be told. */
    public boolean close() {
        return take() == null || member.attempt(gap) != Attempt.UNSENT;
    }

    private Message message(String key) {
        return new Message(type, member.serverId(), key);
    }

    private void announce(Message message, Supplier<Attempt> send) {
        member.tellWatchers(watcher -> watcher.arrived(message));
        if (send.get() == Attempt.UNSENT) keep(message);
    }

    private synchronized void keep(Message message) {
        // The keys are kept beside a gap, because a StoneLib plugin understands only them.
        pending.add(pending.size() < MAX_PENDING || pending.contains(message) ? message : gap);
        retryLater();
    }

    private synchronized void retry() {
        isRetryDue = false;
        while (!pending.isEmpty() && member.connected()) {
            Message message = take();
            if (member.attempt(message) != Attempt.UNSENT) continue;
            pending.add(message);
            break;
        }
        retryLater();
    }

    private void retryLater() {
        if (isRetryDue || pending.isEmpty() || !member.connected()) return;
        isRetryDue = true;
        workers.after(FULL_MS, this::retry);
    }

    private synchronized Message take() {
        if (pending.isEmpty()) return null;
        Message first = pending.contains(gap) ? gap : pending.iterator().next();
        pending.remove(first);
        return first;
    }
}
