package dev.craftbus;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.URI;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** One WebSocket to a relay. The JDK calls its listener on a single thread, where nothing may block. */
final class Connection implements WebSocket.Listener {
    /** Gets nothing once {@link #destroy} has returned. */
    interface Receiver {
        /** A binary frame, which is good only until this returns. */
        void messages(ByteBuffer batch);

        void roster(Roster roster);
    }

    private static final int MAX_FRAME_BYTES = 128 << 10;

    /** Completes at the first grant. */
    final CompletableFuture<Void> opened = new CompletableFuture<>();
    /** Completes with the first cause. */
    final CompletableFuture<Exception> lost = new CompletableFuture<>();

    private final Member member;
    private final Threads threads;
    private final Receiver receiver;
    private final ByteBuffer binary = ByteBuffer.allocate(MAX_FRAME_BYTES);
    private final StringBuilder text = new StringBuilder();
    private final Queue<CompletableFuture<Void>> pings = new ConcurrentLinkedQueue<>();
    private final AtomicBoolean heard = new AtomicBoolean();
    private final AtomicLong sent = new AtomicLong();
    private volatile long confirmed;
    private volatile SendQueue out;
    private volatile Grant grant;
    private Runnable abort = () -> {};
    private boolean destroyed;

    Connection(Member member, Threads threads, Receiver receiver) {
        this.member = member;
        this.threads = threads;
        this.receiver = receiver;
    }

    synchronized void dial(Dialler dialler, URI url) {
        CompletableFuture<WebSocket> handshake = dialler.dial(url, this);
        abort = () -> handshake.cancel(true);
        handshake.whenComplete((socket, error) -> {
            if (error != null) lost.complete(Faults.explain(error, url));
        });
    }

    Grant grant() {
        return grant;
    }

    /** Whether any bytes have come since the last time that this was asked. */
    boolean heard() {
        return heard.getAndSet(false);
    }

    /** The messages that no pong has followed. */
    long unconfirmed() {
        return sent.get() - confirmed;
    }

    boolean send(byte[] message, boolean worthMissing) {
        boolean taken = out.message(message);
        if (taken && worthMissing) sent.incrementAndGet();
        return taken;
    }

    void tell(JsonObject control) {
        out.text(control);
    }

    /** Completes once the relay has acted on all that was sent before it. */
    CompletableFuture<Void> ping() {
        var pong = new CompletableFuture<Void>();
        synchronized (pings) {
            long covered = sent.get();
            pong.thenRun(() -> confirmed = covered);
            pings.add(pong);
            out.ping();
        }
        return pong;
    }

    void destroy() {
        Runnable closing;
        synchronized (this) {
            destroyed = true;
            closing = abort;
        }
        closing.run();
        lost.complete(new IOException("the connection closed"));
    }

    @Override
    public synchronized void onOpen(WebSocket socket) {
        out = new SendQueue(socket, member.channel, threads);
        abort = socket::abort;
        if (destroyed) socket.abort();
        else socket.request(Long.MAX_VALUE);
    }

    @Override
    public synchronized CompletionStage<?> onBinary(WebSocket socket, ByteBuffer part, boolean last) {
        if (!accepts(binary.position() + part.remaining())) return null;
        binary.put(part);
        if (last) {
            receiver.messages(binary.flip());
            binary.clear();
        }
        return null;
    }

    @Override
    public synchronized CompletionStage<?> onText(WebSocket socket, CharSequence part, boolean last) {
        if (!accepts(text.length() + part.length())) return null;
        text.append(part);
        if (!last) return null;
        try {
            onControl(JsonParser.parseString(text.toString()).getAsJsonObject());
        } catch (RuntimeException malformed) {
            lost.complete(new IOException("it does not speak the link protocol", malformed));
        }
        text.setLength(0);
        return null;
    }

    @Override
    public CompletionStage<?> onPing(WebSocket socket, ByteBuffer data) {
        heard.set(true);
        return null;
    }

    @Override
    public CompletionStage<?> onPong(WebSocket socket, ByteBuffer data) {
        heard.set(true);
        CompletableFuture<Void> pong = pings.poll();
        if (pong != null) pong.complete(null);
        return null;
    }

    @Override
    public CompletionStage<?> onClose(WebSocket socket, int status, String reason) {
        lost.complete(new IOException(reason.isEmpty() ? "the connection closed" : Log.clip(reason, 200)));
        return null;
    }

    @Override
    public void onError(WebSocket socket, Throwable error) {
        lost.complete(new IOException(Log.reasonOf(error)));
    }

    private boolean accepts(int frameBytes) {
        heard.set(true);
        if (frameBytes > MAX_FRAME_BYTES) lost.complete(new IOException("it sent a frame over 128 KiB"));
        return !destroyed && !lost.isDone();
    }

    private void onControl(JsonObject control) {
        String op = field(control, "op", "");
        if (op.equals("grant")) {
            grant = Grant.from(control);
            opened.complete(null);
        } else if (field(control, "channel", "").equals(member.channel)) {
            switch (op) {
                case "roster" -> receiver.roster(Roster.from(control));
                case "warning" -> member.log.warnQuietly(op, field(control, "message", ""));
                case "refused" ->
                    member.log.warnQuietly(
                            op,
                            "The relay refused " + field(control, "type", "a message") + " on " + member.channel + ". "
                                    + field(control, "message", ""));
                default -> {}
            }
        }
    }

    private static String field(JsonObject json, String name, String otherwise) {
        return json.has(name) && json.get(name).isJsonPrimitive()
                ? json.get(name).getAsString()
                : otherwise;
    }
}
