package dev.craftbus.internal.link;

import dev.craftbus.Message;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.socket.Faults;
import dev.craftbus.internal.wire.Control;
import dev.craftbus.internal.wire.Reserved;
import java.util.List;
import java.util.Set;

/** What the relay lets a member publish. With null {@code types}, it may publish any. */
record Grant(String name, List<String> types, boolean publishOnly) {
    private static final Set<String> ALWAYS_ALLOWED = Set.of(Reserved.GAP, Reserved.REPLY);

    /** @throws CraftbusException if a bus on this channel cannot work with it */
    static Grant from(Control frame, String channel) {
        if (!frame.flag("resumes")) throw Faults.refusal("The relay is older than craftbus 0.3. Upgrade it");
        var grant = new Grant(frame.text("name", ""), frame.texts("types"), frame.flag("publishOnly"));
        List<String> channels = frame.texts("channels");
        if (channels.contains(channel) || channels.contains("*")) return grant;
        throw Faults.refusal("The service " + grant.name + " may not use the channel " + channel + ", only "
                + String.join(", ", channels));
    }

    /** Why the relay would drop this message, or null. */
    String refusal(Message message) {
        if (types != null) {
            String type = Reserved.innerType(message);
            if (!types.contains(type) && !(type.equals(message.type()) && ALWAYS_ALLOWED.contains(type))) {
                return "The service " + name + " may not publish that type, only "
                        + (types.isEmpty() ? "none" : String.join(", ", types));
            }
        }
        if (name.equals(message.origin())) return null;
        return "The token belongs to the service " + name + ", so the server id cannot be "
                + Log.clip(message.origin(), 100);
    }
}
