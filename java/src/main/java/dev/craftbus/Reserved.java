package dev.craftbus;

import java.util.Objects;

/** The types that craftbus itself sends. docs/wire-format.md describes them. */
final class Reserved {
    static final String GAP = "craftbus:gap";
    static final String DOUBT = "craftbus:doubt";
    static final String DIRECT = "craftbus:direct";
    static final String REQUEST = "craftbus:request";
    static final String REPLY = "craftbus:reply";
    static final String CANCEL = "craftbus:cancel";
    static final String LOST = "craftbus:lost";
    static final String WRITING = "craftbus:writing";
    static final String WRITTEN = "craftbus:written";

    private Reserved() {}

    static String requireUserType(String type) {
        if (Objects.requireNonNull(type, "type").isBlank())
            throw new IllegalArgumentException("Message type must not be blank");
        if (type.startsWith("craftbus:"))
            throw new IllegalArgumentException("Types that start with \"craftbus:\" are reserved");
        return type;
    }

    /** The type that the user gave, for a direct message, a request, a save or a gap of one type too. */
    static String innerType(Message message) {
        return switch (message.type()) {
            case GAP -> message.payload().isEmpty() ? GAP : message.payload();
            case DIRECT, REQUEST, WRITING, WRITTEN ->
                Addressed.unpack(message.payload()).map(Addressed::type).orElse(message.type());
            default -> message.type();
        };
    }
}
