package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The data that the TypeScript client's tests run too. */
class SharedScenariosTest {
    @TestFactory
    Stream<DynamicTest> encodes() throws IOException {
        return each("fixtures/wire-vectors.json", "encode", vector -> {
            if (vector.has("throws")) {
                var error = assertThrows(
                        IllegalArgumentException.class,
                        () -> message(vector.get("message")).encode());
                assertTrue(error.getMessage()
                        .contains(text(vector, "throws").equals("blank type") ? "blank" : "too large"));
            } else
                assertEquals(
                        text(vector, "hex"),
                        HexFormat.of().formatHex(message(vector.get("message")).encode()));
        });
    }

    @TestFactory
    Stream<DynamicTest> decodesAloneAndInABatch() throws IOException {
        return each("fixtures/wire-vectors.json", "decode", vector -> {
            byte[] bytes = HexFormat.of().parseHex(text(vector, "hex"));
            Message expected = message(vector.get("message"));
            assertEquals(expected, Message.decode(bytes));

            var batch = ByteBuffer.allocate(2 * bytes.length + 6).put(new byte[] {1, 'c'});
            for (int i = 0; i < 2; i++) batch.putShort((short) bytes.length).put(bytes);
            var read = new ArrayList<Message>();
            new BatchReader().readAll(batch.flip(), "c", (message, trailer) -> read.add(message));
            assertEquals(Arrays.asList(expected, expected), read);
        });
    }

    @TestFactory
    Stream<DynamicTest> tracks() throws IOException {
        return each("scenarios/tracker.json", "scenarios", scenario -> {
            var seen = new Verdicts();
            var tracker = new Tracker(
                    "me",
                    0,
                    () -> scenario.has("sharesId") && scenario.get("sharesId").getAsBoolean(),
                    seen);
            for (; seen.now <= scenario.get("until").getAsLong(); seen.now += 10) {
                for (JsonElement step : scenario.getAsJsonArray("steps")) {
                    if (step.getAsJsonObject().get("at").getAsLong() == seen.now)
                        take(step.getAsJsonObject(), tracker, seen);
                }
                if (seen.now % 500 == 0) tracker.check(seen.now);
            }
            assertEquals(texts(scenario, "events"), seen.events);
            assertEquals(texts(scenario, "members"), tracker.members());
        });
    }

    private static void take(JsonObject step, Tracker tracker, Verdicts seen) {
        if (step.has("roster")) tracker.hearRoster(Roster.from(step.getAsJsonObject("roster")), seen.now);
        else if (!step.has("hear")) tracker.loseRoster(seen.now);
        else {
            JsonObject hear = step.getAsJsonObject("hear");
            var trailer = new Trailer(
                    HexFormat.fromHexDigitsToLong(text(hear, "run")),
                    hear.get("number").getAsLong());
            if (!tracker.hear(message(hear), trailer, seen.now)) seen.note("drop", text(hear, "origin"));
        }
    }

    private static final class Verdicts implements Tracker.Events {
        final List<String> events = new ArrayList<>();
        long now;

        void note(String what, String id) {
            events.add(now + " " + what + " " + id);
        }

        @Override
        public void gap(Gap gap) {
            note(gap.reason().name().toLowerCase(Locale.ROOT).replace('_', '-'), gap.origin());
        }

        @Override
        public void duplicate(String id) {
            note("duplicate", id);
        }

        @Override
        public void join(String id) {
            note("join", id);
        }

        @Override
        public void leave(String id) {
            note("leave", id);
        }
    }

    private static Stream<DynamicTest> each(String file, String list, Consumer<JsonObject> check) throws IOException {
        JsonArray cases = JsonParser.parseString(Files.readString(Path.of("../test", file)))
                .getAsJsonObject()
                .getAsJsonArray(list);
        assertFalse(cases.isEmpty());
        return cases.asList().stream()
                .map(JsonElement::getAsJsonObject)
                .map(each -> DynamicTest.dynamicTest(text(each, "name"), () -> check.accept(each)));
    }

    private static Message message(JsonElement json) {
        if (json.isJsonNull()) return null;
        JsonObject fields = json.getAsJsonObject();
        return new Message(text(fields, "type"), text(fields, "origin"), text(fields, "payload"));
    }

    private static String text(JsonObject json, String name) {
        return json.has(name) ? json.get(name).getAsString() : null;
    }

    private static List<String> texts(JsonObject json, String name) {
        return json.getAsJsonArray(name).asList().stream()
                .map(JsonElement::getAsString)
                .toList();
    }
}
