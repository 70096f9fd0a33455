package dev.craftbus.internal.socket;

import dev.craftbus.internal.base.Workers;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** One connection to a relay. Its owner calls it from one thread at a time, and no call waits. */
public interface RelaySocket {
    /** Called in order, and never from within a call of the owner's. Calls may still come after {@link #destroy}. */
    interface Events {
        void text(RelaySocket from, String frame);

        /** The frame is all of its array, up to its limit. */
        void binary(RelaySocket from, ByteBuffer frame);

        void lost(RelaySocket from, Exception cause);
    }

    /**
     * What a socket is opened with.
     *
     * @param client stays the same over one registration's dials
     * @param writer the one thread that may block in a write
     */
    record Dial(
            URI url, String channel, String serverId, String client, Workers workers, Executor writer, Events events) {}

    /** Whether any bytes have come since the last time that this was asked. */
    boolean heard();

    void send(String json);

    void send(ByteBuffer frame);

    /** The pong follows all that the relay had for this link when the ping came. It fails if the link ends first. */
    CompletableFuture<Void> ping();

    void destroy();
}
