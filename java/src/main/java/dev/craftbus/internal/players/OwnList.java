package dev.craftbus.internal.players;

import static dev.craftbus.internal.wire.Addressed.EVERYONE;

import dev.craftbus.CraftbusException;
import dev.craftbus.Message;
import dev.craftbus.PlayerDirectory.Player;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.players.Claims.Claim;
import dev.craftbus.internal.players.Note.Row;
import dev.craftbus.internal.wire.Addressed;
import java.security.SecureRandom;
import java.util.Collection;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * This server's players, and all that it tells the others. {@link #add}, its undo, {@link #setData} and {@link #close} are safe
 * from any thread, and the rest belongs to the directory's timer thread. No note is written under the lock, which is the claims'.
 */
final class OwnList {
    /** A list with players repeats its version this often, which spares every other directory asking whether it still runs. */
    static final long REPEAT_MS = 30_000;

    private final Gatherer states;
    private final Gatherer lists;
    private final Member member;
    private final Claims claims;
    private final Workers workers;
    private final Runnable unsent;
    private final String run = HexFormat.of().toHexDigits(new SecureRandom().nextLong());
    private final Map<String, Claim> own = new LinkedHashMap<>();
    /** Each player as the last {@link #add} gave them. */
    private final Map<String, Player> added = new HashMap<>();
    /** What changes before the directory's thread gets to it leaves together. */
    private Map<String, Row> changed = new LinkedHashMap<>();

    private long version;
    private double toldAllAt = Copy.LONG_AGO;

    OwnList(Member member, Claims claims, Workers workers, Runnable unsent) {
        this.member = member;
        this.claims = claims;
        this.workers = workers;
        this.unsent = unsent;
        states = new Gatherer(workers, to -> say("state", to));
        lists = new Gatherer(workers, this::sendList);
    }

    Runnable add(Player player) {
        String id = Claims.idOf(player.uuid());
        synchronized (claims) {
            if (claims.closed())
                throw new CraftbusException(CraftbusException.Code.CLOSED, "The player directory is closed");
            if (own.size() >= Note.MAX_PLAYERS && !own.containsKey(id))
                throw new IllegalStateException("A server can list at most " + Note.MAX_PLAYERS + " players");
            long turn = claims.best(id).map(Claim::turn).orElse(0L) + 1;
            added.put(id, player);
            set(id, Row.of(new Claim(player, turn, Claims.now())));
        }
        return () -> {
            synchronized (claims) {
                if (added.get(id) == player) set(id, new Row(added.remove(id).uuid(), null));
            }
        };
    }

    /** The claim keeps its turn, so it does not win the player back from a server that they have moved to. */
    boolean setData(String id, String data) {
        synchronized (claims) {
            Claim claim = own.get(id);
            if (claim == null || claims.closed()) return false;
            Player old = claim.player();
            var player = new Player(old.uuid(), old.name(), old.serverId(), data);
            if (!player.equals(old)) set(id, Row.of(new Claim(player, claim.turn(), claim.since())));
            return true;
        }
    }

    /** Takes another server's claim. One that is surely older must not win only because it was unknown here. */
    void meet(String id, Claim old, Claim rival) {
        synchronized (claims) {
            Claim mine = own.get(id);
            boolean leads = mine != null && claims.best(id).orElse(null) == mine;
            if (leads && rival != null && rival.since() < mine.since() && rival.turn() >= mine.turn())
                set(id, Row.of(new Claim(mine.player(), rival.turn() + 1, mine.since())));
            claims.replace(id, old, rival);
        }
    }

    /** Answers a note that asks for this list's state or for the whole list. */
    void answer(String op, String asker) {
        if (op.equals("ask")) states.askedBy(asker);
        else if (op.equals("want")) lists.askedBy(asker);
    }

    void repeatState() {
        synchronized (claims) {
            if (own.isEmpty()) return;
        }
        if (Claims.now() - toldAllAt >= REPEAT_MS) say("state", EVERYONE);
    }

    /** {@code to} is a server id, or {@link Addressed#EVERYONE}. */
    void say(String op, String to) {
        say(new Note(op, run, version, List.of(), 0, 1), to);
    }

    /** An empty list of the highest version outranks whatever the directory's thread is still sending. */
    void close() {
        send(new Note("list", run, Note.MAX_COUNT, List.of(), 0, 1), EVERYONE);
    }

    private void set(String id, Row row) {
        Claim old = row.claim() == null ? own.remove(id) : own.put(id, row.claim());
        if (changed.isEmpty()) workers.soon(() -> sendChanges(takeChanges()));
        changed.put(id, row);
        claims.replace(id, old, row.claim());
    }

    private Collection<Row> takeChanges() {
        synchronized (claims) {
            Collection<Row> rows = changed.values();
            changed = new LinkedHashMap<>();
            return rows;
        }
    }

    private void sendChanges(Collection<Row> rows) {
        if (rows.isEmpty()) return;
        for (List<Row> part : Note.inParts(rows)) say(new Note("change", run, ++version, part, 0, 1), EVERYONE);
    }

    private void sendList(String to) {
        Collection<Row> changes;
        List<Claim> all;
        synchronized (claims) {
            changes = takeChanges();
            all = List.copyOf(own.values());
        }
        sendChanges(changes);
        List<List<Row>> parts = Note.inParts(all.stream().map(Row::of).toList());
        for (int part = 0; part < parts.size(); part++)
            say(new Note("list", run, version, parts.get(part), part, parts.size()), to);
    }

    private void say(Note note, String to) {
        if (to.equals(EVERYONE)) toldAllAt = Claims.now();
        if (!claims.closed() && !send(note, to)) unsent.run();
    }

    private boolean send(Note note, String to) {
        // A bus that is not registered would log each one, and says when it is linked.
        if (!member.isRegistered()) return false;
        if (to.equals(EVERYONE)) return member.publish(new Message(Note.TYPE, member.serverId(), note.write()));
        return member.send(to, Note.TYPE, note.write());
    }
}
