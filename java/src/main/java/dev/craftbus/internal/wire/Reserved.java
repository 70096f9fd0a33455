package dev.craftbus.internal.wire;

import dev.craftbus.Message;
import java.util.Objects;

/** The types that craftbus itself sends. docs/wire-format.md describes them. */
public final class Reserved {
    public static final String GAP = "craftbus:gap";
    public static final String DOUBT = "craftbus:doubt";
    public static final String DIRECT = "craftbus:direct";
    public static final String REQUEST = "craftbus:request";
    public static final String REPLY = "craftbus:reply";
    public static final String CANCEL = "craftbus:cancel";
    public static final String LOST = "craftbus:lost";
    public static final String WRITING = "craftbus:writing";
    public static final String WRITTEN = "craftbus:written";

    private Reserved() {}

    public static boolean isReserved(String type) {
        return type.startsWith("craftbus:");
    }

    public static String requireUserType(String type) {
        if (Objects.requireNonNull(type, "type").isBlank())
            throw new IllegalArgumentException("Message type must not be blank");
        if (isReserved(type)) throw new IllegalArgumentException("Types that start with \"craftbus:\" are reserved");
        return type;
    }

    /** The type that the user gave, for a direct message, a request, a save or a gap of one type too. */
    public static String innerType(Message message) {
        return switch (message.type()) {
            case GAP -> message.payload().isEmpty() ? GAP : message.payload();
            case DIRECT, REQUEST, WRITING, WRITTEN ->
                Addressed.unpack(message.payload()).map(Addressed::type).orElse(message.type());
            default -> message.type();
        };
    }
}
