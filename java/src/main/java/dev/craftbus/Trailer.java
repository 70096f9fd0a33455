package dev.craftbus;

import java.nio.ByteBuffer;

/** What a tracked bus puts after the payload, where StoneLib does not look. */
record Trailer(long run, long number) {
    /** Kept free in a tracked message, so that a later trailer can grow without refusing more messages. */
    static final int RESERVE = 64;

    private static final int BYTES = 16;
    private static final short MAGIC_AND_VERSION = (short) 0xcb01;

    byte[] after(byte[] message) {
        return ByteBuffer.allocate(message.length + BYTES)
                .put(message)
                .putShort(MAGIC_AND_VERSION)
                .putLong(run)
                .putShort((short) (number >>> 32))
                .putInt((int) number)
                .array();
    }

    /** Null for any other trailing bytes, and for other versions. */
    static Trailer read(ByteBuffer frame, int at, int end) {
        if (end - at < BYTES || frame.getShort(at) != MAGIC_AND_VERSION) return null;
        return new Trailer(frame.getLong(at + 2), frame.getLong(at + 8) & 0xffff_ffff_ffffL);
    }
}
