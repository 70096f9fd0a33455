package dev.craftbus;

import com.google.gson.JsonObject;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** The JDK takes one send at a time. This keeps the order, and batches the messages that come in the meantime. */
final class SendQueue {
    static final int MAX_BYTES = 16 << 20;
    private static final int BATCH_BYTES = 64 << 10;

    private interface Frame {
        CompletableFuture<?> sendOn(WebSocket socket);
    }

    private final class Batch implements Frame {
        final List<byte[]> messages = new ArrayList<>();
        int bytes;

        @Override
        public CompletableFuture<?> sendOn(WebSocket socket) {
            var frame = ByteBuffer.allocate(1 + channel.length + bytes)
                    .put((byte) channel.length)
                    .put(channel);
            for (byte[] message : messages)
                frame.putShort((short) message.length).put(message);
            return socket.sendBinary(frame.flip(), true);
        }
    }

    private final WebSocket socket;
    private final byte[] channel;
    private final Threads threads;
    private final Deque<Frame> frames = new ArrayDeque<>();
    private int queuedBytes;
    private boolean sending;

    SendQueue(WebSocket socket, String channel, Threads threads) {
        this.socket = socket;
        this.channel = channel.getBytes(StandardCharsets.US_ASCII);
        this.threads = threads;
    }

    /** False if too much is waiting. */
    synchronized boolean message(byte[] message) {
        if (queuedBytes > MAX_BYTES) return false;
        if (!(frames.peekLast() instanceof Batch last) || last.bytes >= BATCH_BYTES) add(new Batch());
        var batch = (Batch) frames.getLast();
        batch.messages.add(message);
        batch.bytes += 2 + message.length;
        queuedBytes += 2 + message.length;
        return true;
    }

    void text(JsonObject json) {
        add(socket -> socket.sendText(json.toString(), true));
    }

    void ping() {
        add(socket -> socket.sendPing(ByteBuffer.allocate(0)));
    }

    private synchronized void add(Frame frame) {
        frames.add(frame);
        if (!sending) threads.onLink(this::sendNext);
        sending = true;
    }

    private void sendNext() {
        Frame frame = take();
        // A failed send ends the queue. The listener then hears why, which the send's own error would hide.
        if (frame != null) frame.sendOn(socket).thenRunAsync(this::sendNext, threads::onLink);
    }

    private synchronized Frame take() {
        Frame frame = frames.poll();
        if (frame instanceof Batch batch) queuedBytes -= batch.bytes;
        sending = frame != null;
        return frame;
    }
}
