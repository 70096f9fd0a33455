package dev.craftbus;

import java.security.SecureRandom;

/** Checks a message, gives it its number, and hands it to the link in that order. */
final class Sender {
    final long run = new SecureRandom().nextLong();
    private final Member member;
    private final boolean tracked;
    private final Redialler link;
    private long number;

    Sender(Member member, boolean tracked, Redialler link) {
        this.member = member;
        this.tracked = tracked;
        this.link = link;
    }

    Attempt send(Message message) {
        byte[] data;
        try {
            data = message.encode(Message.MAX_BYTES - (tracked ? Trailer.RESERVE : 0));
        } catch (IllegalArgumentException tooLarge) {
            return refuse(message, tooLarge.getMessage());
        }
        Grant grant = link.grant();
        String refusal = grant == null ? null : grant.refusal(message);
        if (refusal != null) return refuse(message, refusal);
        // A reply goes to one member, and the rest must not take it for lost.
        boolean numbered = tracked
                && !message.type().equals(Reserved.REPLY)
                && message.origin().equals(member.serverId);
        return (numbered ? sendNumbered(data) : link.send(data, true)) ? Attempt.SENT : Attempt.UNSENT;
    }

    Attempt send(String type, Addressed addressed) {
        return send(new Message(type, member.serverId, addressed.pack()));
    }

    boolean sharesId() {
        Grant grant = link.grant();
        return grant != null && grant.shared();
    }

    void heartbeat() {
        repeatNumber(Reserved.HEARTBEAT, sharesId() ? Reserved.SHARED_ID : "");
    }

    void goodbye() {
        repeatNumber(Reserved.GOODBYE, "");
    }

    /** The number is spent even if nothing can carry the message, so that receivers learn of the loss. */
    private synchronized boolean sendNumbered(byte[] data) {
        return link.send(new Trailer(run, ++number).after(data), true);
    }

    private synchronized void repeatNumber(String type, String payload) {
        if (tracked)
            link.send(new Trailer(run, number).after(new Message(type, member.serverId, payload).encode()), false);
    }

    private Attempt refuse(Message message, String why) {
        member.log.warn("Failed to publish " + Log.clip(Reserved.innerType(message), 100) + ". " + why);
        return Attempt.REFUSED;
    }
}
