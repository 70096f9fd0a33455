package dev.craftbus.internal.wire;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;

/** A text frame from the relay. A frame or a field of the wrong shape throws a {@link RuntimeException}. */
public record Control(JsonObject json) {
    /** A longer list of request types is not sent, and the relay then takes the member for one that may handle any. */
    private static final int MAX_RESPONDS_LENGTH = 32 << 10;

    /** Gson 2.8.0, which older servers ship, has no {@code JsonParser.parseString}. */
    private static final Gson JSON = new Gson();

    public static Control parse(String frame) {
        return new Control(JSON.fromJson(frame, JsonElement.class).getAsJsonObject());
    }

    /** A frame for the relay. */
    public static JsonObject of(String op, String channel) {
        var control = new JsonObject();
        control.addProperty("op", op);
        control.addProperty("channel", channel);
        return control;
    }

    public static JsonObject withResponds(JsonObject control, Collection<String> requestTypes) {
        var types = new JsonArray();
        requestTypes.forEach(types::add);
        if (types.toString().length() <= MAX_RESPONDS_LENGTH) control.add("responds", types);
        return control;
    }

    /** Empty if it is absent. */
    public List<Control> objects(String name) {
        var objects = new ArrayList<Control>();
        if (json.has(name)) json.getAsJsonArray(name).forEach(each -> objects.add(new Control(each.getAsJsonObject())));
        return objects;
    }

    public String text(String name, String otherwise) {
        JsonElement field = json.get(name);
        return field != null && field.isJsonPrimitive() ? field.getAsString() : otherwise;
    }

    public boolean flag(String name) {
        return json.has(name) && json.get(name).getAsBoolean();
    }

    /** Null if it is absent. */
    public Long number(String name) {
        return json.has(name) ? json.get(name).getAsLong() : null;
    }

    /** Null if it is absent. */
    public List<String> texts(String name) {
        if (!json.has(name)) return null;
        var texts = new ArrayList<String>();
        json.getAsJsonArray(name).forEach(each -> texts.add(each.getAsString()));
        return texts;
    }
}
