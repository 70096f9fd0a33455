package dev.craftbus;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** What the relay lets a member do. With null {@code types}, it may publish any. */
record Grant(String name, List<String> channels, List<String> types, boolean shared) {
    private static final Set<String> ALWAYS_ALLOWED =
            Set.of(Reserved.HEARTBEAT, Reserved.GOODBYE, Reserved.GAP, Reserved.REPLY);

    static Grant from(JsonObject json) {
        return new Grant(
                json.get("name").getAsString(),
                strings(json.get("channels")),
                json.has("types") ? strings(json.get("types")) : null,
                json.has("shared") && json.get("shared").getAsBoolean());
    }

    /** Why the relay would turn this member away, or null. */
    String refusal(Member member) {
        if (!name.equals(member.serverId)) return originRefusal(member.serverId);
        if (channels.contains(member.channel)) return null;
        return "The service " + name + " may not use the channel " + member.channel + ", only "
                + String.join(", ", channels);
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
        return name.equals(message.origin()) ? null : originRefusal(message.origin());
    }

    private String originRefusal(String origin) {
        return "The token belongs to the service " + name + ", so the server id cannot be " + Log.clip(origin, 100);
    }

    private static List<String> strings(JsonElement array) {
        var strings = new ArrayList<String>();
        array.getAsJsonArray().forEach(each -> strings.add(each.getAsString()));
        return strings;
    }
}
