package dev.craftbus.internal.link;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.TestLog;
import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What a long outage does to the position, the members and the redials. */
class OutageTest {
    @Test
    void thePositionIsGivenUpAMinuteAfterTheRelayWasLastHeard() {
        var position = new Position();
        position.subscribed("e1");
        position.heard(74L, 0);
        position.heard(null, 2000);
        assertFalse(position.down(62_000));
        assertEquals(
                "{\"epoch\":\"e1\",\"offset\":74,\"away\":60000}",
                position.resume(62_000).toString());
        assertTrue(position.down(62_001));
        assertEquals(
                "{\"epoch\":\"e1\",\"away\":61000}", position.resume(63_000).toString());
    }

    @Test
    void membersAreThenDroppedThoughNotAsGone() {
        var seen = new ArrayList<String>();
        var members = new Members("me", new Members.Events() {
            @Override
            public void joined(String serverId) {
                seen.add("joined " + serverId);
            }

            @Override
            public void left(String serverId, Members.Leaving how) {
                seen.add(how + " " + serverId);
            }
        });
        members.change(List.of(), List.of("a"), false);
        members.down(false);
        assertEquals(List.of("a"), members.names());
        members.down(true);
        assertEquals(List.of(), members.names());
        assertEquals(List.of("joined a", "UNHEARD a"), seen);
    }

    @Test
    void theWaitIsAQuarterOfTheOutageWhichOnlyALastingLinkEnds() {
        var relays = new Relays(List.of(URI.create("ws://127.0.0.1:1")), new TestLog().asLog());
        assertWaits(100, relays, 0);
        assertWaits(1000, relays, 4000);
        assertWaits(3000, relays, 100_000);
        relays.opened(101_000);
        assertWaits(3000, relays, 101_499);
        relays.opened(105_000);
        assertWaits(100, relays, 105_500);
    }

    @Test
    void silenceAtAUrlWithNoPortIsNamedAsThat() {
        var relays = new Relays(List.of(URI.create("ws://relay")), new TestLog().asLog());
        String why = relays.silence(false).getMessage();
        assertTrue(why.contains("The URL has no port, so it used 80"), why);
    }

    private static void assertWaits(long most, Relays relays, long now) {
        long wait = relays.failed(new IOException("down"), now);
        assertTrue(wait >= most / 2 && wait <= most, wait + " ms at " + now);
    }
}
