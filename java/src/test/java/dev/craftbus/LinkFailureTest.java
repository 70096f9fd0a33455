package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;

/** Links that fail at first, on the real relay. test/scenarios/link.json has the words for each HTTP answer. */
class LinkFailureTest extends RelayFixture {
    private MessageBus bus(MessageBus.Builder builder) {
        buses.add(builder.build());
        return buses.get(buses.size() - 1);
    }

    private static ServerSocket listen(int port) throws IOException {
        return new ServerSocket(port, 50, InetAddress.getLoopbackAddress());
    }

    private static String head(Socket socket) throws IOException {
        var head = new StringBuilder();
        var input = socket.getInputStream();
        for (int next; head.indexOf("\r\n\r\n") < 0 && (next = input.read()) >= 0; ) head.append((char) next);
        return head.toString();
    }

    private static void write(Socket socket, String text) throws IOException {
        socket.getOutputStream().write(text.getBytes(StandardCharsets.ISO_8859_1));
    }

    @Test
    void whateverStandsInForTheRelayIsNamedAndRetried() throws Exception {
        relay.kill();
        CompletableFuture<Void> registered;
        try (var proxy = listen(relay.port())) {
            registered = bus(builder("game")).register();
            String[][] answers = {
                {"HTTP/1.1 404 Not Found\r\n\r\n", "HTTP 404 came from something that is not a relay"},
                {"HTTP/1.1 101 Switching Protocols\r\n\r\n", "HTTP 101 came from something that is not a relay"},
                {"\u0015\u0003\u0003", "its answer is not HTTP. If that port has TLS, use wss://"},
                {"", "it hung up without an answer. If that port has TLS, use wss://"}
            };
            for (String[] answer : answers) {
                try (Socket socket = proxy.accept()) {
                    head(socket);
                    write(socket, answer[0]);
                }
                log.await(answer[1]);
            }
        }
        relay.start();
        registered.join();
    }

    /** The name is in src/test/resources/hosts, with 127.0.0.2 before the relay's address. */
    @Test
    void aNameWhoseFirstAddressRefusesOrIsSilentLinksByItsSecond() throws Exception {
        var link = RelayLink.to("ws://two-addresses:" + relay.port(), TestRelay.TOKEN);
        assertTrue(join(builder(link, "refused")).connected());
        var dead = new InetSocketAddress("127.0.0.2", relay.port());
        var queued = new ArrayList<Socket>();
        try (var silent = new ServerSocket()) {
            silent.bind(dead, 1);
            // Once its queue is full, a listener that never accepts leaves connections unanswered.
            assertThrows(SocketTimeoutException.class, () -> {
                while (queued.add(new Socket())) queued.get(queued.size() - 1).connect(dead, 300);
            });
            assertTrue(join(builder(link, "unanswered")).connected());
        } finally {
            for (Socket socket : queued) socket.close();
        }
    }

    @Test
    void aProxyThatDropsTheUpgradeHeadersIsNamed() throws Exception {
        try (var proxy = listen(0)) {
            var link = RelayLink.to("ws://127.0.0.1:" + proxy.getLocalPort(), TestRelay.TOKEN);
            var registered = bus(builder(link, "game")).register();
            try (Socket member = proxy.accept();
                    var behind = new Socket(InetAddress.getLoopbackAddress(), relay.port())) {
                write(behind, head(member).replaceAll("(?im)^(upgrade|connection):.*\r\n", ""));
                write(member, head(behind));
                log.await("HTTP 426: A reverse proxy has dropped the Upgrade and Connection headers");
            }
            assertFalse(registered.isDone());
        }
    }

    @Test
    void aRefusedBusLinksByItselfOnceItsChannelIsAdded() throws Exception {
        MessageBus game =
                bus(MessageBus.builder(relay.link(), "late:sync", "game").logger(log.logger));
        var row = new AtomicReference<>("old");
        try (var cache =
                SyncedCache.<String>builder(game, "t").load(key -> row.get()).build()) {
            assertEquals(Code.REFUSED, failure(game.register()).code());
            assertTrue(log.has("may not use the channel late:sync"));
            cache.pin("k");
            assertEquals("old", cache.get("k").join());
            row.set("new");
            var ready = new CompletableFuture<Optional<SyncedCache.Entry<String>>>();
            game.onReady(() -> ready.complete(cache.peek("k")));

            relay.reloadWith("late:sync");
            assertFalse(ready.get().equals(CacheFixture.fresh("old")), "It could not hear of the change");
            assertEquals("new", cache.get("k").join());
            game.register().join();
        }
    }

    @Test
    void aRefusalIsLoggedForThoseWhoIgnoreTheFutureAndNeverShowsTheToken() {
        MessageBus bus = bus(builder(RelayLink.to(relay.url(), "wrong-secret"), "game"));
        assertEquals(Code.REFUSED, failure(bus.register()).code());
        assertTrue(log.has("The relay refused the link with HTTP 401"));
        assertTrue(bus.publish("t", ""));
        CompletableFuture<String> reply = bus.request("hub", "t", "", PATIENCE);
        assertEquals(Code.REFUSED, failure(bus.register()).code());
        bus.unregister();
        assertEquals(Code.CLOSED, failure(reply).code());
        assertTrue(log.has("The last 1 message on test:sync may be lost: The relay refuses this member"));
        assertFalse(log.has("wrong-secret"));
    }
}
