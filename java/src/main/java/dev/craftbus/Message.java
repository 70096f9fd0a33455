package dev.craftbus;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Objects;

/**
 * One message, in StoneLib's format. It says that something changed; the database says what.
 *
 * @param type not null, and not blank
 * @param origin the sender's server id; not null
 * @param payload null becomes ""
 */
public record Message(String type, String origin, String payload) {
    /** Of an encoded message. */
    public static final int MAX_BYTES = 30_000;

    public Message {
        Objects.requireNonNull(type, "type");
        Objects.requireNonNull(origin, "origin");
        if (type.isBlank()) throw new IllegalArgumentException("Message type must not be blank");
        payload = payload == null ? "" : payload;
    }

    /**
     * StoneLib's exact bytes.
     *
     * @throws IllegalArgumentException over 30,000 bytes
     */
    public byte[] encode() {
        long size = utfSize(type) + utfSize(origin) + utfSize(payload);
        if (size > MAX_BYTES) {
            throw new IllegalArgumentException("The message is too large: " + size + " bytes, over the limit of "
                    + MAX_BYTES + ". Save the data and publish its key");
        }
        var bytes = new ByteArrayOutputStream((int) size);
        try (var out = new DataOutputStream(bytes)) {
            out.writeUTF(type);
            out.writeUTF(origin);
            out.writeUTF(payload);
        } catch (IOException impossible) {
            throw new UncheckedIOException(impossible);
        }
        return bytes.toByteArray();
    }

    /** Null for anything malformed, empty or oversized. Bytes after the payload are ignored. Never throws. */
    public static Message decode(byte[] data) {
        if (data == null || data.length > MAX_BYTES) return null;
        try (var in = new DataInputStream(new ByteArrayInputStream(data))) {
            return new Message(in.readUTF(), in.readUTF(), in.readUTF());
        } catch (IOException | IllegalArgumentException malformed) {
            return null;
        }
    }

    private static long utfSize(String text) {
        long size = 2;
        for (int i = 0; i < text.length(); i++) {
            char unit = text.charAt(i);
            size += unit >= 0x800 ? 3 : unit >= 0x80 || unit == 0 ? 2 : 1;
        }
        return size;
    }
}
