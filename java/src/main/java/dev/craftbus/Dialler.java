package dev.craftbus;

import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;

/** Opens WebSockets, on an HTTP client that it can stop again. */
final class Dialler {
    private final RelayLink link;
    private final String serverId;
    private final String clientId = UUID.randomUUID().toString();
    /**
     * Java 17's HttpClient cannot be closed, and its thread would outlive a plugin's reload. That thread joins the group
     * of the one that builds the client, and ends when it is interrupted.
     */
    private final ThreadGroup group = new ThreadGroup("craftbus");
    /** Building the client and looking up a host both block. */
    private final ExecutorService dials;

    private final List<Thread> clientThreads = new CopyOnWriteArrayList<>();
    private HttpClient client;

    Dialler(RelayLink link, String serverId) {
        this.link = link;
        this.serverId = serverId;
        dials = Executors.newCachedThreadPool(work -> {
            var thread = new Thread(group, work, "craftbus-" + serverId + "-dial");
            thread.setDaemon(true);
            return thread;
        });
    }

    /** Cancelling the result closes the socket of a handshake that has not ended. */
    CompletableFuture<WebSocket> dial(URI url, WebSocket.Listener listener) {
        var result = new CompletableFuture<WebSocket>();
        CompletableFuture.runAsync(() -> handshake(url, listener, result), dials)
                .exceptionally(error -> {
                    result.completeExceptionally(error);
                    return null;
                });
        return result;
    }

    void stop() {
        dials.shutdownNow();
        clientThreads.forEach(Thread::interrupt);
    }

    /** The dials first, since one may still be building the client. */
    void join(Deadline deadline) {
        threads().filter(this::isDial).forEach(deadline::await);
        clientThreads.forEach(deadline::await);
    }

    private void handshake(URI url, WebSocket.Listener listener, CompletableFuture<WebSocket> result) {
        CompletableFuture<WebSocket> handshake = client().newWebSocketBuilder()
                .subprotocols("craftbus.v1")
                .header("Authorization", "Bearer " + link.token)
                .header(
                        "craftbus-name",
                        URLEncoder.encode(Log.clip(serverId, 200), StandardCharsets.UTF_8)
                                .replace("+", "%20"))
                .header("craftbus-client", clientId)
                .buildAsync(url, listener);
        result.whenComplete((socket, error) -> handshake.cancel(true));
        handshake.whenComplete((socket, error) -> {
            if (error == null) result.complete(socket);
            else result.completeExceptionally(error);
        });
    }

    private synchronized HttpClient client() {
        if (client == null) {
            // Nothing that it calls blocks, so it needs no pool.
            var builder = HttpClient.newBuilder().executor(Runnable::run).proxy(HttpClient.Builder.NO_PROXY);
            client = (link.tls == null ? builder : builder.sslContext(link.tls)).build();
            threads().filter(thread -> !isDial(thread)).forEach(clientThreads::add);
        }
        if (dials.isShutdown()) {
            clientThreads.forEach(Thread::interrupt);
            throw new IllegalStateException("The bus was unregistered");
        }
        return client;
    }

    private boolean isDial(Thread thread) {
        return thread.getName().startsWith("craftbus-");
    }

    private Stream<Thread> threads() {
        var found = new Thread[group.activeCount() + 8];
        return Arrays.stream(found, 0, group.enumerate(found));
    }
}
