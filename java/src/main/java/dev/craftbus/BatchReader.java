package dev.craftbus;

import java.io.DataInputStream;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.function.BiConsumer;

/** Reads the messages of a binary frame where they lie. */
final class BatchReader extends InputStream {
    private final DataInputStream data = new DataInputStream(this);
    private ByteBuffer frame;

    /** Hands over each message with its trailer. Either is null if it is not there, or malformed. */
    void readAll(ByteBuffer batch, String channel, BiConsumer<Message, Trailer> receiver) {
        frame = batch;
        int end = batch.limit();
        int at = end == 0 ? 1 : 1 + Byte.toUnsignedInt(batch.get(0));
        if (at > end || !new String(batch.array(), 1, at - 1, StandardCharsets.US_ASCII).equals(channel)) return;
        while (at + 2 <= end) {
            int length = batch.limit(end).getChar(at);
            at += 2 + length;
            if (at > end) return;
            batch.limit(at).position(at - length);
            Message message = length > Message.MAX_BYTES ? null : Message.read(data);
            receiver.accept(message, Trailer.read(batch));
        }
    }

    @Override
    public int read() {
        return frame.hasRemaining() ? Byte.toUnsignedInt(frame.get()) : -1;
    }

    @Override
    public int read(byte[] into, int offset, int wanted) {
        int length = Math.min(wanted, frame.remaining());
        frame.get(into, offset, length);
        return length == 0 && wanted > 0 ? -1 : length;
    }
}
