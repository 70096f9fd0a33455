package dev.craftbus.internal.socket;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import java.net.ConnectException;
import java.net.SocketException;
import java.net.URI;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The failures that a test cannot stage on a port of its own. */
class FaultsTest {
    private static List<Exception> failuresAt(String address) {
        URI url = URI.create(address);
        return List.of(
                Faults.explain(new ConnectException("Connection refused"), url),
                Faults.explain(new SocketException("Connection reset"), url),
                Faults.explain(new Handshake.Answer("HTTP/1.1 200 OK\r\n\r\n"), url));
    }

    @Test
    void aUrlWithNoPortIsNamedAsThat() {
        String hint = ". The URL has no port, so it used %d. Give the relay's [link] port";
        for (Exception each : failuresAt("ws://relay"))
            assertTrue(each.getMessage().endsWith(hint.formatted(80)));
        for (Exception each : failuresAt("wss://relay"))
            assertTrue(each.getMessage().endsWith(hint.formatted(443)));
        for (Exception each : failuresAt("ws://relay:25580"))
            assertFalse(each.getMessage().contains("no port"));
        var relays = new Handshake.Answer("HTTP/1.1 503 No\r\nCraftbus-Reason: stopping\r\n\r\n");
        assertEquals(
                "HTTP 503: stopping",
                Faults.explain(relays, URI.create("ws://relay")).getMessage());
    }

    @Test
    void theseTestsRunOnTheOldestGsonAndAnOlderOneIsNamed() {
        String jar =
                Gson.class.getProtectionDomain().getCodeSource().getLocation().getPath();
        assertTrue(jar.endsWith("gson-2.8.0.jar"), jar);
        var missing = new NoSuchMethodError("'void com.google.gson.JsonArray.add(java.lang.String)'");
        assertTrue(
                Faults.explain(missing, URI.create("ws://relay:1")).getMessage().contains("needs 2.8.0 or later"));
    }
}
