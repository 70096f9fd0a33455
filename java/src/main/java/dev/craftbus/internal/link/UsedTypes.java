package dev.craftbus.internal.link;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import dev.craftbus.Message;
import dev.craftbus.internal.wire.Reserved;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The types that caches re-read if this member dies. A relay that does not know the member has to be told them. */
final class UsedTypes {
    private static final String ALL_TYPES = "";
    private static final int MAX_TYPES = 64;
    private static final int MAX_TYPE_LENGTH = 100;

    private final Set<String> published = ConcurrentHashMap.newKeySet();
    private final Set<String> updated = ConcurrentHashMap.newKeySet();

    /** The reserved types, and those of the directory and the leases, name no row. */
    void published(Message message) {
        String type = message.type().equals(Reserved.GAP) ? message.payload() : message.type();
        if (!published.contains(type) && !Reserved.isReserved(type) && !type.startsWith("craftbus."))
            add(published, type);
    }

    void updated(String type) {
        if (!updated.contains(type)) add(updated, type);
    }

    JsonElement toJson() {
        return new Gson().toJsonTree(Map.of("published", published, "updated", updated));
    }

    private static void add(Set<String> types, String type) {
        types.add(types.size() < MAX_TYPES && type.length() <= MAX_TYPE_LENGTH ? type : ALL_TYPES);
    }
}
