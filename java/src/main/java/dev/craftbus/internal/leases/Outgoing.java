package dev.craftbus.internal.leases;

import java.util.UUID;

/**
 * A letter that is yet to be stored. Every letter has an id, so that storing it again after a lost answer adds nothing.
 *
 * @param key as the table of leases has it
 */
record Outgoing(String key, String id, String payload) {
    static final int MAX_PAYLOAD_BYTES = 65_535;
    private static final int MAX_ID_BYTES = 255;

    Outgoing {
        key = Texts.rowKeyOf(key);
        Texts.require("A letter's id", id, 1, MAX_ID_BYTES);
        Texts.require("A letter's payload", payload, 0, MAX_PAYLOAD_BYTES);
    }

    Outgoing(String key, String payload) {
        this(key, UUID.randomUUID().toString(), payload);
    }
}
