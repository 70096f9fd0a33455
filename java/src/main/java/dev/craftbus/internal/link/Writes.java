package dev.craftbus.internal.link;

import dev.craftbus.Message;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Reserved;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Tells the relay of each save's start and end, so that it can announce the key of a member that dies in between. */
public final class Writes {
    /** A save waits this long at most for the relay to know of it. */
    private static final long TELL_MS = 250;

    /** Run {@code awaitRelay} before the save, and {@code announce} after it. */
    public record Write(Runnable awaitRelay, Supplier<Attempt> announce) {}

    private final Set<Message> running = new LinkedHashSet<>();
    private final Link link;
    private final Sender sender;
    private final Workers workers;
    private long lastId;
    /** Of a ping that has not left yet, which saves that begin together share. */
    private CompletableFuture<Void> nextPong;

    Writes(Link link, Sender sender, Workers workers) {
        this.link = link;
        this.sender = sender;
        this.workers = workers;
    }

    /** Null if its start could not be sent. */
    synchronized Write begin(Message announcement) {
        String id = Long.toString(++lastId);
        String packed = new Addressed("", announcement.type(), id, "", announcement.payload()).pack(null);
        var writing = new Message(Reserved.WRITING, announcement.origin(), packed);
        if (!sender.beginSave(writing, announcement)) return null;
        running.add(writing);
        Deadline deadline = Deadline.in(link.connected() ? TELL_MS : 0);
        if (nextPong == null) {
            nextPong = new CompletableFuture<>();
            workers.soon(this::ping);
        }
        CompletableFuture<Void> pong = nextPong;
        return new Write(() -> deadline.await(pong), () -> end(writing));
    }

    /** For a relay that does not know this member. */
    synchronized void tellAgain() {
        running.forEach(sender::force);
    }

    private synchronized Attempt end(Message writing) {
        running.remove(writing);
        return sender.send(new Message(Reserved.WRITTEN, writing.origin(), writing.payload()));
    }

    private void ping() {
        CompletableFuture<Void> pong;
        synchronized (this) {
            pong = nextPong;
            nextPong = null;
        }
        link.ping().whenComplete((answered, lost) -> pong.complete(null));
    }
}
