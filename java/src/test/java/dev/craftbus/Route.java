package dev.craftbus;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** A member's way to a relay on this machine, which a test can break. */
final class Route implements AutoCloseable {
    enum Fault {
        NONE,
        /** Bytes are read, and never arrive. */
        SWALLOWS_ALL,
        /** The same, but only on their way to the member, so the relay has what the member cannot know that it has. */
        SWALLOWS_INBOUND,
        /** Each new connection is reset. */
        DOWN
    }

    final AtomicLong inboundBytes = new AtomicLong();
    private final ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    private final Set<Socket> sockets = ConcurrentHashMap.newKeySet();
    private volatile Socket latestMember;
    private volatile Fault fault = Fault.NONE;

    Route(int relayPort) throws IOException {
        start(() -> {
            while (!server.isClosed()) connect(relayPort);
        });
    }

    RelayLink link() {
        return RelayLink.to("ws://127.0.0.1:" + server.getLocalPort(), TestRelay.TOKEN);
    }

    void set(Fault next) {
        fault = next;
    }

    /** Gives the member a text frame, in ASCII, as if from the relay. The link must be quiet. */
    void tell(String text) throws IOException {
        var bytes = new ByteArrayOutputStream();
        var frame = new DataOutputStream(bytes);
        frame.write(0x81);
        frame.write(Math.min(text.length(), 126));
        if (text.length() >= 126) frame.writeShort(text.length());
        frame.writeBytes(text);
        bytes.writeTo(latestMember.getOutputStream());
    }

    /** Resets every connection. */
    synchronized void reset(Fault next) {
        sockets.forEach(this::reset);
        fault = next;
    }

    @Override
    public void close() throws IOException {
        server.close();
        reset(Fault.DOWN);
    }

    private void connect(int relayPort) {
        Socket member = null;
        try {
            member = server.accept();
            join(member, relayPort);
        } catch (IOException down) {
            if (member != null) reset(member);
        }
    }

    private synchronized void join(Socket member, int relayPort) throws IOException {
        if (fault == Fault.DOWN) throw new IOException("The route is down");
        var relay = new Socket(InetAddress.getLoopbackAddress(), relayPort);
        latestMember = member;
        sockets.addAll(Set.of(member, relay));
        start(() -> carry(member, relay, false));
        start(() -> carry(relay, member, true));
    }

    private void carry(Socket from, Socket to, boolean inbound) {
        var bytes = new byte[16 << 10];
        try (from;
                to) {
            for (int count; (count = from.getInputStream().read(bytes)) > 0; ) {
                if (inbound) inboundBytes.addAndGet(count);
                if (fault != Fault.SWALLOWS_ALL && !(inbound && fault == Fault.SWALLOWS_INBOUND))
                    to.getOutputStream().write(bytes, 0, count);
            }
        } catch (IOException ended) {
            // Both ends are closed, which is all that a route can do.
        }
    }

    private void reset(Socket socket) {
        sockets.remove(socket);
        try (socket) {
            socket.setSoLinger(true, 0);
        } catch (IOException closed) {
            // Its other end was reset first.
        }
    }

    private static void start(Runnable work) {
        Daemons.named("route").newThread(work).start();
    }
}
