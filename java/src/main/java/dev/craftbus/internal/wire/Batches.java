package dev.craftbus.internal.wire;

import dev.craftbus.Message;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/** One channel's binary frames, as docs/link.md describes them. */
public final class Batches {
    /** A frame ends once it holds this much, so that one more message still fits the limit of 128 KiB. */
    private static final int FULL_BYTES = 64 << 10;
    /** A zero where the channel's length would be, then the batch's offset in its stream. */
    private static final int OFFSET_BYTES = 7;
    /** A little under what a message with a UUID takes, so a list of those never has to grow. */
    private static final int USUAL_MESSAGE_BYTES = 48;
    /** What decoding as ASCII makes of any other byte. */
    private static final char NOT_ASCII = '\uFFFD';

    /** A malformed message is null, and so is an offset that is not there. */
    public record Batch(Long offset, List<Message> messages) {}

    /** Behind its length. */
    private final byte[] channel;
    /** Making and hashing strings is most of the cost of reading, and a burst shares its type and origin. */
    private byte[] lastHeader = {};

    private Message last;

    public Batches(String channel) {
        this.channel = ((char) channel.length() + channel).getBytes(StandardCharsets.US_ASCII);
    }

    public void write(List<byte[]> messages, Consumer<ByteBuffer> frames) {
        for (int from = 0, to = 0; from < messages.size(); from = to) {
            int bytes = channel.length;
            while (to < messages.size() && bytes < FULL_BYTES) bytes += Short.BYTES + messages.get(to++).length;
            ByteBuffer frame = ByteBuffer.allocate(bytes).put(channel);
            for (byte[] message : messages.subList(from, to))
                frame.putShort((short) message.length).put(message);
            frames.accept(frame.flip());
        }
    }

    /** Null if it is on another channel. */
    public Batch read(ByteBuffer frame) {
        byte[] bytes = frame.array();
        int end = frame.limit();
        int start = end > OFFSET_BYTES && bytes[0] == 0 ? OFFSET_BYTES : 0;
        int at = start + channel.length;
        if (at > end || !Arrays.equals(channel, 0, channel.length, bytes, start, at)) return null;
        var messages = new ArrayList<Message>(end / USUAL_MESSAGE_BYTES);
        for (int next; (next = fieldEnd(bytes, at, end)) <= end; at = next) messages.add(decode(bytes, at + 2, next));
        return new Batch(start == 0 ? null : frame.getLong(0) >>> Byte.SIZE, messages);
    }

    private Message decode(byte[] bytes, int start, int end) {
        int headerEnd = fieldEnd(bytes, fieldEnd(bytes, start, end), end);
        int payloadEnd = fieldEnd(bytes, headerEnd, end);
        if (payloadEnd > end || end - start > Message.MAX_BYTES) return null;
        if (Arrays.equals(lastHeader, 0, lastHeader.length, bytes, start, headerEnd)) {
            String payload = new String(bytes, headerEnd + 2, payloadEnd - headerEnd - 2, StandardCharsets.US_ASCII);
            if (payload.indexOf(NOT_ASCII) < 0) return new Message(last.type(), last.origin(), payload);
        }
        Message message = Message.decode(Arrays.copyOfRange(bytes, start, payloadEnd));
        if (message != null) {
            lastHeader = Arrays.copyOfRange(bytes, start, headerEnd);
            last = message;
        }
        return message;
    }

    /** Where the bytes behind a 16-bit length end. Past {@code end} if they are cut short. */
    private static int fieldEnd(byte[] bytes, int at, int end) {
        return at + 2 + (at + 2 > end ? 0 : Byte.toUnsignedInt(bytes[at]) << 8 | Byte.toUnsignedInt(bytes[at + 1]));
    }
}
