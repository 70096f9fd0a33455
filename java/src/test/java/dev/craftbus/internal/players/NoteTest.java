package dev.craftbus.internal.players;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.PlayerDirectory.Player;
import dev.craftbus.internal.players.Claims.Claim;
import dev.craftbus.internal.players.Note.Row;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class NoteTest {
    @Test
    void aListIsCutInTheSamePlacesAtAnyAge() {
        assertTrue(sizesOfParts(0).size() > 1);
        assertEquals(sizesOfParts(0), sizesOfParts(86_400_000));
    }

    private static List<Integer> sizesOfParts(long age) {
        List<Row> rows = IntStream.range(0, 1000)
                .mapToObj(i -> Row.of(new Claim(new Player("u" + i, "p" + i, "hub"), 1, Claims.now() - age)))
                .toList();
        return Note.inParts(rows).stream().map(List::size).toList();
    }
}
