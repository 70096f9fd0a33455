package dev.craftbus.internal.socket;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;

/** A connection to the first of a host's addresses that answers. Any thread may close it, also while it connects. */
final class Tcp {
    /** For each address but the last, so that all are tried before the link gives up on a silent dial. */
    private static final int EACH_MS = 2000, ALL_MS = 5000;

    private Socket socket;
    private boolean closed;

    /** If no address answers, it throws the failure of the first. */
    Socket connect(String host, int port) throws IOException {
        InetAddress[] addresses = InetAddress.getAllByName(host);
        IOException first = null;
        for (int left = addresses.length; left > 0; left--) {
            Socket attempt = nextSocket();
            try {
                int timeoutMs = left == 1 ? 0 : Math.min(EACH_MS, ALL_MS / addresses.length);
                attempt.connect(new InetSocketAddress(addresses[addresses.length - left], port), timeoutMs);
                attempt.setTcpNoDelay(true);
                return attempt;
            } catch (IOException error) {
                attempt.close();
                if (first == null) first = error;
            }
        }
        throw first;
    }

    synchronized void close() {
        closed = true;
        try {
            if (socket != null) socket.close();
        } catch (IOException error) {
            // The socket is of no use either way.
        }
    }

    private synchronized Socket nextSocket() throws IOException {
        if (closed) throw new IOException("the dial was given up");
        socket = new Socket(Proxy.NO_PROXY);
        return socket;
    }
}
