package dev.craftbus;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.BiConsumer;

/**
 * Reads the messages of a binary frame where they lie. Making and hashing strings is most of the cost, and the messages
 * of a burst share their type and origin, so it keeps the last of those.
 */
final class BatchReader {
    /** What decoding as ASCII makes of any other byte. */
    private static final char NOT_ASCII = '\uFFFD';

    private byte[] header = {};
    private Message last;

    /** Hands over each message with its trailer. Either is null if it is not there, or malformed. */
    void readAll(ByteBuffer batch, String channel, BiConsumer<Message, Trailer> receiver) {
        byte[] bytes = batch.array();
        int end = batch.limit();
        int at = end == 0 ? 1 : 1 + Byte.toUnsignedInt(bytes[0]);
        if (at > end || !new String(bytes, 1, at - 1, StandardCharsets.US_ASCII).equals(channel)) return;
        while (at + 2 <= end) {
            int start = at + 2;
            at = fieldEnd(bytes, at, end);
            if (at > end) return;
            int headerEnd = fieldEnd(bytes, fieldEnd(bytes, start, at), at);
            int payloadEnd = fieldEnd(bytes, headerEnd, at);
            if (payloadEnd > at || at - start > Message.MAX_BYTES) receiver.accept(null, null);
            else receiver.accept(read(bytes, start, headerEnd, payloadEnd), Trailer.read(batch, payloadEnd, at));
        }
    }

    private Message read(byte[] bytes, int start, int headerEnd, int end) {
        if (Arrays.equals(header, 0, header.length, bytes, start, headerEnd)) {
            String payload = new String(bytes, headerEnd + 2, end - headerEnd - 2, StandardCharsets.US_ASCII);
            if (payload.indexOf(NOT_ASCII) < 0) return new Message(last.type(), last.origin(), payload);
        }
        Message message = Message.decode(Arrays.copyOfRange(bytes, start, end));
        if (message != null) {
            header = Arrays.copyOfRange(bytes, start, headerEnd);
            last = message;
        }
        return message;
    }

    /** Where the bytes behind a 16-bit length end. Past {@code end} if they are cut short. */
    private static int fieldEnd(byte[] bytes, int at, int end) {
        return at + 2 + (at + 2 > end ? 0 : Byte.toUnsignedInt(bytes[at]) << 8 | Byte.toUnsignedInt(bytes[at + 1]));
    }
}
