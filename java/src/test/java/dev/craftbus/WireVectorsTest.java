package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dev.craftbus.internal.wire.Batches;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The data that the TypeScript client's tests run too. */
class WireVectorsTest {
    @TestFactory
    Stream<DynamicTest> encodes() throws IOException {
        return each("encode", vector -> {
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
        return each("decode", vector -> {
            byte[] bytes = HexFormat.of().parseHex(text(vector, "hex"));
            Message expected = message(vector.get("message"));
            assertEquals(expected, Message.decode(bytes));

            var batch = ByteBuffer.allocate(2 * bytes.length + 6).put(new byte[] {1, 'c'});
            for (int i = 0; i < 2; i++) batch.putShort((short) bytes.length).put(bytes);
            assertEquals(
                    Arrays.asList(expected, expected),
                    new Batches("c").read(batch.flip()).messages());
        });
    }

    private static Stream<DynamicTest> each(String list, Consumer<JsonObject> check) throws IOException {
        JsonArray cases = new Gson()
                .fromJson(Files.readString(Path.of("../test/fixtures/wire-vectors.json")), JsonObject.class)
                .getAsJsonArray(list);
        var all = new ArrayList<JsonElement>();
        cases.forEach(all::add);
        assertFalse(all.isEmpty());
        return all.stream()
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
}
