package dev.craftbus.internal.players;

import dev.craftbus.internal.players.Claims.Claim;
import dev.craftbus.internal.players.Note.Row;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What is known here of another directory's list. */
final class Copy {
    static final double NEVER = Double.POSITIVE_INFINITY;
    static final double LONG_AGO = Double.NEGATIVE_INFINITY;

    /** It is dropped then, unless its directory has spoken. */
    double dropAt = NEVER;

    double wantedAt = LONG_AGO;
    private double heardAt = LONG_AGO;
    private final OwnList own;
    private final Map<String, Claim> claims = new HashMap<>();
    private final Map<Long, List<Row>> arrivedParts = new LinkedHashMap<>();
    private long arrivingVersion;
    private long version;
    private long latest;

    Copy(OwnList own) {
        this.own = own;
    }

    boolean isBehind() {
        return version < latest;
    }

    /** It lists players, has been silent since then, and has not been asked why. */
    boolean isSuspect(double silentSince) {
        return !claims.isEmpty() && dropAt == NEVER && heardAt <= silentSince;
    }

    void hear(Note note) {
        heardAt = Claims.now();
        dropAt = NEVER;
        latest = Math.max(latest, note.version());
        if (note.op().equals("list") && note.version() > version) takePart(note);
        else if (note.op().equals("change") && note.version() == version + 1) {
            version++;
            for (Row row : note.rows()) set(row.id(), row.claim());
        }
    }

    void clear() {
        become(Map.of());
    }

    private void takePart(Note note) {
        if (arrivingVersion != note.version()) arrivedParts.clear();
        arrivingVersion = note.version();
        arrivedParts.put(note.part(), note.rows());
        if (arrivedParts.size() < note.parts()) return;
        var list = new LinkedHashMap<String, Claim>();
        for (List<Row> rows : arrivedParts.values()) rows.forEach(row -> list.put(row.id(), row.claim()));
        arrivedParts.clear();
        version = note.version();
        become(list);
    }

    private void become(Map<String, Claim> list) {
        for (String id : List.copyOf(claims.keySet())) if (!list.containsKey(id)) set(id, null);
        list.forEach(this::set);
    }

    private void set(String id, Claim claim) {
        if (claims.size() >= Note.MAX_PLAYERS && !claims.containsKey(id)) return;
        own.meet(id, claim == null ? claims.remove(id) : claims.put(id, claim), claim);
    }
}
