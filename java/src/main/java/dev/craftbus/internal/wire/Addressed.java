package dev.craftbus.internal.wire;

import com.google.gson.JsonObject;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import java.io.IOException;
import java.io.StringReader;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** The payload of a direct message, request or reply: a line of JSON, then the user's payload untouched. */
public record Addressed(String to, String type, String id, String error, String payload) {
    public static final String EVERYONE = "";
    public static final String NO_HANDLER = "no-handler";
    public static final String FAILED = "failed";
    /** These three come from a relay. The second says that the member may be running, and about to return. */
    public static final String NO_MEMBER = "no-member", OUT_OF_REACH = "out-of-reach", MEMBER_LEFT = "member-left";

    /** @param ttl for a request, the milliseconds for which its caller will still wait. Otherwise null */
    public String pack(Long ttl) {
        var header = new JsonObject();
        header.addProperty("to", to);
        header.addProperty("type", type);
        if (!id.isEmpty()) header.addProperty("id", id);
        if (!error.isEmpty()) header.addProperty("error", error);
        if (ttl != null) header.addProperty("ttl", ttl.toString());
        return header + "\n" + Objects.requireNonNullElse(payload, "");
    }

    /** It streams, since a sender could nest an unknown field deeply enough to overflow an old Gson's stack. */
    public static Optional<Addressed> unpack(String packed) {
        int split = packed.indexOf('\n');
        if (split < 0) return Optional.empty();
        var fields = new HashMap<>(Map.of("id", "", "error", ""));
        try (var json = new JsonReader(new StringReader(packed.substring(0, split)))) {
            for (json.beginObject(); json.hasNext(); ) {
                String name = json.nextName();
                if (json.peek() == JsonToken.STRING) fields.put(name, json.nextString());
                else {
                    fields.put(name, null);
                    json.skipValue();
                }
            }
            json.endObject();
            if (json.peek() != JsonToken.END_DOCUMENT) return Optional.empty();
        } catch (IOException | IllegalStateException malformed) {
            return Optional.empty();
        }
        if (Stream.of("to", "type", "id", "error").map(fields::get).anyMatch(Objects::isNull)) return Optional.empty();
        return Optional.of(new Addressed(
                        fields.get("to"),
                        fields.get("type"),
                        fields.get("id"),
                        fields.get("error"),
                        packed.substring(split + 1)))
                .filter(addressed -> !addressed.type.isBlank());
    }
}
