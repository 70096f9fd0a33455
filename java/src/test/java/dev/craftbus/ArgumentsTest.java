package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;

class ArgumentsTest {
    private static final RelayLink LINK = RelayLink.to("ws://127.0.0.1:1", "token");

    private static void refuses(String cause, Runnable call) {
        String message = assertThrows(IllegalArgumentException.class, call::run).getMessage();
        assertTrue(message.contains(cause) && !message.contains("secret"), message);
    }

    @Test
    void aMessageKeepsStoneLibsRules() {
        assertThrows(NullPointerException.class, () -> new Message(null, "hub", ""));
        assertThrows(NullPointerException.class, () -> new Message("t", null, ""));
        assertEquals("", new Message("t", "", null).payload());
        assertNull(Message.decode(null));
        refuses("too large", () -> new Message("t", "o", "x".repeat(70_000)).encode());
    }

    @Test
    void aBusNamesWhatIsWrong() {
        refuses("blank", () -> new MessageBus(LINK, "a:b", " "));
        refuses("blank", () -> new MessageBus(LINK, "a:b", null));
        refuses("lower-case", () -> new MessageBus(LINK, "MyPlugin:sync", "hub"));
        var bus = new MessageBus(LINK, "a:b", "hub");
        refuses("reserved", () -> bus.publish("craftbus:gap", ""));
        refuses("blank", () -> bus.request(" ", "t", ""));
        refuses("negative", () -> bus.unregister(Duration.ofSeconds(-1)));
        refuses("timeout", () -> bus.requestAll("t", "", Duration.ZERO));
        bus.respond("t", request -> "");
        refuses("already", () -> bus.respond("t", request -> ""));
    }

    @Test
    void aLinkTakesWhatPeopleTypeAndRepeatsNoSecret() throws IOException {
        RelayLink link = RelayLink.to(" wss://a:1 , b:2,ws://[::1]:3/bus,\n", "secret\r\n");
        assertEquals("[wss://a:1, wss://b:2, ws://[::1]:3/bus]", link.urls.toString());
        assertEquals("secret", link.token);
        for (String url :
                Arrays.asList(null, "", ",", "127.0.0.1:25580", "http://a", "ws://a:99999", "ws://a secret")) {
            refuses("must be a URL", () -> RelayLink.to(url, "t"));
        }
        refuses("no credentials", () -> RelayLink.to("ws://me:secret@a", "t"));
        refuses("no credentials", () -> RelayLink.to("ws://a?token=secret", "t"));
        refuses("underscore", () -> RelayLink.to("ws://my_relay:25580", "t"));
        refuses("missing", () -> RelayLink.to("ws://a", null));
        refuses("no spaces", () -> RelayLink.to("ws://a", "secret\nHost: b"));
        refuses("PEM", () -> LINK.trusting(Path.of("pom.xml")));
    }

    @Test
    void anotherMembersTextStaysOnOneLogLine() {
        var log = new TestLog();
        log.asLog().warn("a\nb\u001b[0m\u202e😀");
        assertEquals(List.of("a\\u000ab\\u001b[0m\\u202e😀"), log.lines);
    }
}
