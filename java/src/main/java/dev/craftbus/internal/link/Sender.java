package dev.craftbus.internal.link;

import com.google.gson.JsonElement;
import dev.craftbus.Message;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Reserved;
import java.util.function.BooleanSupplier;
import java.util.function.LongFunction;

/** Checks a message, puts it in the hold, and logs what that loses. It is safe from any thread, and never waits for the link. */
public final class Sender {
    private final UsedTypes used = new UsedTypes();
    private final String channel;
    private final String serverId;
    private final Log log;
    private final Hold hold;
    private final Runnable added;
    /** The latest, which also stands through an outage. Null before the first. */
    private volatile Grant grant;

    Sender(Identity identity, Hold hold, Runnable added, Log log) {
        channel = identity.channel();
        serverId = identity.serverId();
        this.log = log;
        this.hold = hold;
        this.added = added;
    }

    void granted(Grant latest) {
        grant = latest;
    }

    /** Tells of the start of a save. False if that could not be sent, or its announcement would be refused. */
    boolean beginSave(Message writing, Message announcement) {
        if (grant != null && grant.refusal(announcement) != null) return false;
        used.updated(announcement.type());
        return send(writing) == Attempt.SENT;
    }

    JsonElement usedTypes() {
        return used.toJson();
    }

    boolean publishOnly() {
        return grant != null && grant.publishOnly();
    }

    /** For a message that nobody tries again. If the hold cannot take it, its receivers get a gap. */
    public boolean publish(Message message) {
        Attempt attempt = send(message);
        if (attempt == Attempt.UNSENT) hold.lose(Workers.now());
        return attempt == Attempt.SENT;
    }

    public Attempt send(Message message) {
        byte[] data = check(message);
        if (data == null) return Attempt.REFUSED;
        used.published(message);
        boolean isOwed =
                !message.type().equals(Reserved.REPLY) && !message.type().equals(Reserved.WRITING);
        Hold.Kind kind = isOwed ? Hold.Kind.OWED : Hold.Kind.EXCHANGE;
        return offer(new Hold.Entry(kind, now -> data, data.length, Workers.now()));
    }

    /** It is written with the time that is left then, and not at all once its caller has given up. */
    public Attempt request(Addressed request, long timeoutMs, BooleanSupplier wanted) {
        LongFunction<Message> withTtl = ttl -> new Message(Reserved.REQUEST, serverId, request.pack(ttl));
        byte[] longest = check(withTtl.apply(timeoutMs));
        if (longest == null) return Attempt.REFUSED;
        long askedAt = Workers.now();
        LongFunction<byte[]> content = now -> {
            long ttl = timeoutMs - Math.max(0, now - askedAt);
            return ttl > 0 && wanted.getAsBoolean() ? withTtl.apply(ttl).encode() : null;
        };
        return offer(new Hold.Entry(Hold.Kind.EXCHANGE, content, longest.length, askedAt));
    }

    /** Keeps the relay from delivering a request that it still holds. */
    public void cancel(String id) {
        force(new Message(Reserved.CANCEL, serverId, id));
    }

    /** Whatever the hold's limits, for a notice whose loss is no gap. */
    void force(Message notice) {
        byte[] data = notice.encode();
        hold.add(new Hold.Entry(Hold.Kind.EXCHANGE, now -> data, data.length, Workers.now()));
        added.run();
    }

    /** {@code confirmed} is null if the relay does not know this member. */
    void linked(Long confirmed) {
        Hold.Losses losses = hold.linked(confirmed, Workers.now());
        if (losses.inDoubt() > 0) log.warn(count(losses.inDoubt()) + " may not have reached the last relay");
        reportExpired(losses.expired());
    }

    void down(long now) {
        reportExpired(hold.down(now));
    }

    void stop(String why) {
        hold.close();
        long owed = hold.owed();
        if (owed > 0) log.warn("The last " + count(owed) + " may be lost: " + why);
    }

    private void reportExpired(int messages) {
        if (messages == 0) return;
        log.warn("Dropped " + count(messages) + " after " + Hold.RESUME_MS / 1000
                + " s without a link. Receivers get a gap");
    }

    private String count(long messages) {
        return messages + (messages == 1 ? " message on " : " messages on ") + channel;
    }

    /** Its bytes, or null after logging why it can never be sent. */
    private byte[] check(Message message) {
        String refusal;
        try {
            byte[] data = message.encode();
            refusal = grant == null ? null : grant.refusal(message);
            if (refusal == null) return data;
        } catch (IllegalArgumentException tooLarge) {
            refusal = tooLarge.getMessage();
        }
        log.warn("Failed to publish " + Log.clip(Reserved.innerType(message), 100) + ". " + refusal);
        return null;
    }

    private Attempt offer(Hold.Entry entry) {
        String refusal = hold.offer(entry);
        if (refusal == null) added.run();
        else log.warnQuietly("unsent", "Dropped a message on " + channel + ": " + refusal);
        return refusal == null ? Attempt.SENT : Attempt.UNSENT;
    }
}
