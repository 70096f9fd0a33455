package dev.craftbus.internal.socket;

import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import org.java_websocket.WebSocket;
import org.java_websocket.WebSocketAdapter;
import org.java_websocket.WebSocketImpl;
import org.java_websocket.drafts.Draft_6455;
import org.java_websocket.exceptions.InvalidHandshakeException;
import org.java_websocket.exceptions.WebsocketNotConnectedException;
import org.java_websocket.framing.CloseFrame;
import org.java_websocket.framing.Framedata;
import org.java_websocket.handshake.ClientHandshakeBuilder;
import org.java_websocket.handshake.Handshakedata;
import org.java_websocket.protocols.Protocol;

/**
 * Java-WebSocket's protocol engine on a blocking socket. The library's own client would add a hop to a thread of its
 * own for each write. One thread dials and reads, the registration's writer writes, and closing the socket frees both.
 */
public final class NetworkSocket extends WebSocketAdapter implements RelaySocket {
    private static final int MAX_FRAME_BYTES = 128 << 10;
    /** The hold's window bounds the messages, so only the pongs to a peer that never reads could come to this many. */
    private static final int MAX_UNWRITTEN_FRAMES = 1 << 18;
    /** A request type may hold half of a surrogate pair, which UTF-8 can carry only as a JSON escape. */
    private static final Pattern LONE_SURROGATE = Pattern.compile("\\p{Cs}");

    private static final String CLOSED = "the connection closed";

    private final URI url;
    private final Executor writer;
    private final Events events;
    private final Tcp tcp = new Tcp();
    private final WebSocketImpl engine =
            new WebSocketImpl(this, new Draft_6455(List.of(), List.of(new Protocol("craftbus.v1")), MAX_FRAME_BYTES));
    private final Queue<CompletableFuture<Void>> pongs = new ConcurrentLinkedQueue<>();
    private final AtomicBoolean heard = new AtomicBoolean();
    private volatile OutputStream output;
    /** Why the engine has stopped, or null. */
    private volatile String ending;

    private NetworkSocket(Dial dial) {
        url = dial.url();
        writer = dial.writer();
        events = dial.events();
    }

    /** {@code tls} is null for the JVM's default. */
    public static RelaySocket open(Dial dial, String token, SSLContext tls) {
        var socket = new NetworkSocket(dial);
        Workers workers = dial.workers();
        workers.blocking(() -> socket.run(Handshake.request(dial, token), tls));
        return socket;
    }

    @Override
    public boolean heard() {
        return heard.getAndSet(false);
    }

    @Override
    public void send(String json) {
        String frame = LONE_SURROGATE
                .matcher(json)
                .replaceAll(half -> "\\\\u" + Integer.toHexString(half.group().charAt(0)));
        whileOpen(() -> engine.send(frame));
    }

    @Override
    public void send(ByteBuffer frame) {
        whileOpen(() -> engine.send(frame));
    }

    @Override
    public CompletableFuture<Void> ping() {
        var pong = new CompletableFuture<Void>();
        pongs.add(pong);
        whileOpen(engine::sendPing);
        return pong;
    }

    @Override
    public void destroy() {
        // Not its TLS socket, whose close would wait for a write that is stuck.
        tcp.close();
        pongs.forEach(pong -> pong.completeExceptionally(new IOException(CLOSED)));
    }

    private void run(ClientHandshakeBuilder request, SSLContext tls) {
        Exception cause;
        try {
            Socket socket = Handshake.connect(tcp, url, tls);
            output = socket.getOutputStream();
            engine.startHandshake(request);
            Handshake.Answer answer = Handshake.readAnswer(socket.getInputStream());
            cause = answer.status() == 101 ? read(answer, socket.getInputStream()) : Faults.explain(answer, url);
        } catch (IOException | InvalidHandshakeException | RuntimeException | LinkageError error) {
            cause = Faults.explain(error, url);
        }
        events.lost(this, cause);
    }

    /** Until the link ends. Returns why it did. */
    private Exception read(Handshake.Answer upgrade, InputStream input) {
        engine.decode(ByteBuffer.wrap(upgrade.head().getBytes(StandardCharsets.ISO_8859_1)));
        if (!engine.isOpen()) return Faults.notARelay(upgrade.status(), url);
        var bytes = new byte[MAX_FRAME_BYTES];
        try {
            for (int count; ending == null && (count = input.read(bytes)) > 0; ) {
                heard.set(true);
                engine.decode(ByteBuffer.wrap(bytes, 0, count));
                if (engine.outQueue.size() > MAX_UNWRITTEN_FRAMES) ending = "it stopped reading";
            }
        } catch (IOException cut) {
            // A reset says no more than the end of the stream does.
        }
        return new IOException(Objects.requireNonNullElse(ending, CLOSED));
    }

    private void write() {
        try {
            for (ByteBuffer frame; (frame = engine.outQueue.poll()) != null; )
                output.write(frame.array(), 0, frame.limit());
        } catch (IOException cut) {
            // The reader finds out too, and may first read the relay's reason.
        }
    }

    private static void whileOpen(Runnable send) {
        try {
            send.run();
        } catch (WebsocketNotConnectedException ended) {
            // The reader is about to say why, and the hold still has the messages.
        }
    }

    @Override
    public void onWriteDemand(WebSocket socket) {
        writer.execute(this::write);
    }

    @Override
    public void onWebsocketMessage(WebSocket socket, String frame) {
        events.text(this, frame);
    }

    @Override
    public void onWebsocketMessage(WebSocket socket, ByteBuffer frame) {
        events.binary(this, frame);
    }

    @Override
    public void onWebsocketPong(WebSocket socket, Framedata frame) {
        CompletableFuture<Void> pong = pongs.poll();
        if (pong != null) pong.complete(null);
    }

    @Override
    public void onWebsocketClosing(WebSocket socket, int code, String reason, boolean remote) {
        if (ending != null) return;
        if (code == CloseFrame.TOOBIG && !remote) ending = "it sent a frame over 128 KiB";
        else ending = reason == null || reason.isEmpty() ? CLOSED : Log.clip(reason, 200);
    }

    @Override
    public void onWebsocketClose(WebSocket socket, int code, String reason, boolean remote) {
        onWebsocketClosing(socket, code, reason, remote);
    }

    @Override
    public void onWebsocketError(WebSocket socket, Exception error) {
        onWebsocketClosing(socket, CloseFrame.ABNORMAL_CLOSE, Log.reasonOf(error), false);
    }

    @Override
    public void onWebsocketCloseInitiated(WebSocket socket, int code, String reason) {}

    @Override
    public void onWebsocketOpen(WebSocket socket, Handshakedata answer) {}

    /** The engine only passes the two addresses on to a user that asks. */
    @Override
    public InetSocketAddress getLocalSocketAddress(WebSocket socket) {
        return null;
    }

    @Override
    public InetSocketAddress getRemoteSocketAddress(WebSocket socket) {
        return null;
    }
}
