package dev.craftbus.internal.players;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import dev.craftbus.Message;
import dev.craftbus.PlayerDirectory.Player;
import dev.craftbus.internal.players.Claims.Claim;
import dev.craftbus.internal.wire.Addressed;
import java.io.IOException;
import java.io.StringReader;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;

/** What directories say to each other. docs/wire-format.md describes it. */
record Note(String op, String run, long version, List<Row> rows, long part, long parts) {
    static final String TYPE = "craftbus.players";
    /** On one server. */
    static final int MAX_PLAYERS = 100_000;
    /** The highest number that JavaScript reads exactly. */
    static final long MAX_COUNT = (1L << 53) - 1;
    /** Of one note's rows. At three bytes each they still fit a message. */
    private static final int MAX_CHARACTERS = 9000;
    /** The most that a row's turn and age take, with their commas. */
    private static final int NUMBERS_LENGTH = 35;

    /** The claim is null for a player who has gone. */
    record Row(String uuid, Claim claim) {
        static Row of(Claim claim) {
            return new Row(claim.player().uuid(), claim);
        }

        String id() {
            return Claims.idOf(uuid);
        }

        private JsonArray texts() {
            var json = new JsonArray();
            json.add(uuid);
            if (claim != null) json.add(claim.player().name());
            return json;
        }

        private JsonArray withData(JsonArray json) {
            if (claim != null && !claim.player().data().isEmpty())
                json.add(claim.player().data());
            return json;
        }

        private JsonArray toJson() {
            JsonArray json = texts();
            if (claim == null) return json;
            json.add(claim.turn());
            json.add((long) (Claims.now() - claim.since()));
            return withData(json);
        }
    }

    /** There is always one part. Ages have no say in the cuts, as a copy may take parts from two sendings of a list. */
    static List<List<Row>> inParts(Collection<Row> rows) {
        var parts = new ArrayList<List<Row>>(List.of(new ArrayList<>()));
        int characters = 0;
        for (Row row : rows) {
            int length = row.withData(row.texts()).toString().length() + NUMBERS_LENGTH;
            if (characters + length > MAX_CHARACTERS) {
                parts.add(new ArrayList<>());
                characters = 0;
            }
            characters += length;
            parts.get(parts.size() - 1).add(row);
        }
        return parts;
    }

    String write() {
        var json = new JsonObject();
        json.addProperty("op", op);
        json.addProperty("run", run);
        json.addProperty("version", version);
        var written = new JsonArray();
        rows.forEach(row -> written.add(row.toJson()));
        if (op.equals("change") || op.equals("list")) json.add("rows", written);
        if (op.equals("list")) {
            json.addProperty("part", part);
            json.addProperty("parts", parts);
        }
        return json.toString();
    }

    /** Empty if it is malformed. It streams, for the reason that {@link Addressed#unpack} does. */
    static Optional<Note> read(Message message) {
        String op = "";
        String run = null;
        long version = -1;
        long part = 0;
        long parts = 1;
        var rows = new ArrayList<Row>();
        try (var json = new JsonReader(new StringReader(message.payload()))) {
            for (json.beginObject(); json.hasNext(); ) {
                switch (json.nextName()) {
                    case "op" -> op = text(json);
                    case "run" -> run = text(json);
                    case "version" -> version = count(json);
                    case "part" -> part = count(json);
                    case "parts" -> parts = count(json);
                    case "rows" -> {
                        for (json.beginArray(); json.hasNext(); ) rows.add(row(json, message.origin()));
                        json.endArray();
                    }
                    default -> json.skipValue();
                }
            }
            json.endObject();
            require(json.peek() == JsonToken.END_DOCUMENT);
            require(run != null && version >= 0 && part < parts && parts <= MAX_PLAYERS);
            return Optional.of(new Note(op, run, version, rows, part, parts));
        } catch (IOException | IllegalStateException | NumberFormatException malformed) {
            return Optional.empty();
        }
    }

    private static Row row(JsonReader json, String serverId) throws IOException {
        json.beginArray();
        String uuid = text(json);
        Claim claim = null;
        if (json.hasNext()) {
            String name = text(json);
            long turn = count(json);
            double since = Claims.now() - count(json);
            claim = new Claim(new Player(uuid, name, serverId, json.hasNext() ? text(json) : ""), turn, since);
        }
        while (json.hasNext()) json.skipValue();
        json.endArray();
        return new Row(uuid, claim);
    }

    private static String text(JsonReader json) throws IOException {
        require(json.peek() == JsonToken.STRING);
        return json.nextString();
    }

    private static long count(JsonReader json) throws IOException {
        require(json.peek() == JsonToken.NUMBER);
        long count = json.nextLong();
        require(count >= 0 && count <= MAX_COUNT);
        return count;
    }

    private static void require(boolean isSound) throws IOException {
        if (!isSound) throw new IOException("The note is malformed");
    }
}
