package dev.craftbus.internal.leases;

import com.google.gson.JsonObject;
import dev.craftbus.Message;
import dev.craftbus.internal.bus.Member;
import java.util.Locale;

/** Tells the relay's operator that a player's data is at risk. docs/wire-format.md describes the message. */
record Troubles(Member member, String name) {
    enum Kind {
        TAKEN,
        FAILING,
        SAVED,
        LOST,
        UNKNOWN
    }

    /** {@code from} is the server that the lease was taken from, or null. */
    void report(Kind what, String id, String from) {
        if (!member.isRegistered()) return;
        var trouble = new JsonObject();
        trouble.addProperty("what", what.name().toLowerCase(Locale.ROOT));
        trouble.addProperty("key", id);
        if (from != null) trouble.addProperty("from", from);
        member.attempt(new Message(Questions.typeOf(name), member.serverId(), "\n" + trouble));
    }
}
