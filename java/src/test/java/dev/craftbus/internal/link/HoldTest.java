package dev.craftbus.internal.link;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.Message;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The limits that take a minute. The rest of the hold is in test/scenarios/link.json. */
class HoldTest {
    /** Java's clock may be below zero. */
    private static final long START = -100_000;

    private final Hold hold = new Hold("me", START);

    private String offer(Hold.Kind kind, String payload, long at) {
        byte[] data = new Message("t", "me", payload).encode();
        return hold.offer(new Hold.Entry(kind, now -> data, data.length, START + at));
    }

    private String publish(String payload, long at) {
        return offer(Hold.Kind.OWED, payload, at);
    }

    private List<String> written(long at) {
        return hold.take(START + at).stream()
                .map(Message::decode)
                .map(message -> message.type() + " " + message.payload())
                .toList();
    }

    @Test
    void itTakesNothingAfterAMinuteWithoutALinkAndTakesAgainWithOne() {
        assertNull(publish("first", 60_000));
        assertEquals("there has been no link for over 60 s", publish("late", 60_001));
        hold.linked(null, START + 61_000);
        assertNull(publish("linked", 200_000));
        assertEquals(List.of("t first", "t linked"), written(200_000));

        hold.down(START + 300_000);
        hold.down(START + 359_000);
        assertNull(publish("held", 360_000));
        assertEquals("there has been no link for over 60 s", publish("late", 360_001));
    }

    @Test
    void whatIsAMinuteOldExpiresAndTheRelayIsToldTheAgeOfTheNewest() {
        publish("a", 0);
        publish("b", 1000);
        publish("c", 30_000);
        assertEquals(0, hold.down(START + 60_000));
        assertEquals(1, hold.down(START + 60_001));
        assertEquals(new Hold.Losses(0, 1), hold.linked(null, START + 70_000));
        assertEquals(List.of("craftbus:lost 69500", "t c"), written(70_500));
        assertTrue(hold.confirm(2) && hold.isEmpty());
    }

    @Test
    void whatWasWrittenExpiresOnlyOnceTheRelayHasSaidThatItNeverCame() {
        hold.linked(null, START);
        publish("came", 0);
        publish("never came", 500);
        written(500);
        assertEquals(0, hold.down(START + 61_000));
        assertEquals(new Hold.Losses(0, 1), hold.linked(1L, START + 62_000));
        assertEquals(List.of("craftbus:lost 61500"), written(62_000));

        hold.down(START + 62_000);
        assertEquals(new Hold.Losses(0, 0), hold.linked(1L, START + 63_000));
        assertEquals(List.of("craftbus:lost 62500"), written(63_000));
    }

    @Test
    void aMessageThatWasNotTakenIsToldOfAtMostOnceASecond() {
        hold.lose(START + 65_000);
        assertEquals(List.of(), written(66_000));
        hold.linked(null, START + 70_000);
        assertEquals(List.of("craftbus:lost 5000"), written(70_000));
        hold.lose(START + 70_100);
        assertEquals(List.of(), written(70_999));
        assertEquals(List.of("craftbus:lost 900"), written(71_000));
    }

    @Test
    void anExpiredReplyIsNoLoss() {
        offer(Hold.Kind.EXCHANGE, "reply", 0);
        assertEquals(new Hold.Losses(0, 0), hold.linked(null, START + 60_001));
        assertTrue(hold.isEmpty());
    }
}
