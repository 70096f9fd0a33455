package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;

/** Limits the letters that one queue keeps in memory. The queue's lock guards it. */
final class Quota {
    /** Of all the payloads. */
    private static final long MAX_CHARS = 16 << 20;

    private final int maxLetters;
    private int letters;
    private long chars;

    Quota(int maxLetters) {
        this.maxLetters = maxLetters;
    }

    boolean isFull() {
        return letters >= maxLetters || chars >= MAX_CHARS;
    }

    /** {@code where} ends the sentence "… letters are waiting". */
    CraftbusException refusal(String where) {
        return new CraftbusException(Code.REFUSED, letters + " letters are already waiting " + where);
    }

    void add(String payload) {
        letters++;
        chars += payload.length();
    }

    void remove(String payload) {
        letters--;
        chars -= payload.length();
    }
}
