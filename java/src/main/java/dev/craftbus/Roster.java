package dev.craftbus;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/** The relay's word on who is alive. */
record Roster(boolean initial, List<Entry> runs) {
    record Entry(String id, long run, long last, boolean live, boolean shared) {}

    static Roster from(JsonObject json) {
        var runs = new ArrayList<Entry>();
        for (JsonElement element : json.getAsJsonArray("runs")) {
            JsonObject run = element.getAsJsonObject();
            runs.add(new Entry(
                    run.get("id").getAsString(),
                    HexFormat.fromHexDigitsToLong(run.get("run").getAsString()),
                    run.get("last").getAsLong(),
                    run.get("state").getAsString().equals("live"),
                    run.get("shared").getAsBoolean()));
        }
        return new Roster(json.has("initial") && json.get("initial").getAsBoolean(), runs);
    }
}
