package dev.craftbus;

import static dev.craftbus.PlayerCopy.LONG_AGO;
import static dev.craftbus.PlayerCopy.NEVER;
import static dev.craftbus.PlayerThread.now;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Keeps a copy of every other directory's list. Each list has a version, so a copy knows when to ask again. It hears
 * the link itself, not through the handlers' lane, and all its private methods run on the directory's thread.
 */
final class PlayerExchange {
    private static final long MEND_MS = 100;
    private static final long WANT_AGAIN_MS = 2000;
    /** For a directory to answer when its server may be relinking. */
    private static final long ANSWER_MS = 10_000;
    /** The same, once its server has a newer one. */
    private static final long REPLACED_ANSWER_MS = PlayerThread.GATHER_MS + 100;

    /** The same, beside a twin. */
    private static final long TWIN_ANSWER_MS = 3000;
    /** A directory that lists players is asked whether it still runs after this much silence. */
    private static final long SILENCE_MS = PlayerOwnList.REPEAT_MS * 3 / 2;

    private static final long TWIN_SILENCE_MS = 2000;
    private static final long AUDIT_MS = 1000;
    private static final int MAX_DEPARTED = 16_384;

    final PlayerOwnList own;
    private final MessageBus bus;
    private final PlayerThread thread;
    private final List<Runnable> attached = new CopyOnWriteArrayList<>();
    /** For each member of the bus, by run. */
    private final Map<String, Map<String, PlayerCopy>> copies = new HashMap<>();
    /** Those that had a directory, oldest first. One that returns may not know that it was away. */
    private final Set<String> departed = new LinkedHashSet<>();
    /** False once a note could not be sent, until an {@code ask} has been. */
    private boolean isTold = true;

    private boolean mendDue;
    private double askedAt = LONG_AGO;

    PlayerExchange(MessageBus bus, PlayerClaims claims, PlayerThread thread) {
        this.bus = bus;
        this.thread = thread;
        own = new PlayerOwnList(bus, claims, thread, this::unsent);
    }

    void attach() {
        Member member = bus.member();
        attached.addAll(List.of(
                member.arrived.add(message -> {
                    if (message.type().equals(PlayerNote.TYPE)
                            && !message.origin().equals(member.serverId)) thread.hear(() -> hear(message));
                }),
                member.doubted.add(type -> {
                    if (type.isEmpty() || type.equals(PlayerNote.TYPE)) thread.hear(this::start);
                }),
                member.joined.add(serverId -> thread.hear(() -> joined(serverId))),
                member.left.add(serverId -> thread.hear(() -> left(serverId))),
                // The others may have been told that it left.
                member.linked.add(nothing -> thread.hear(() -> own.say("state", Addressed.EVERYONE)))));
        thread.every(AUDIT_MS, this::audit);
        if (bus.active().isPresent()) thread.after(0, this::start);
    }

    void close() {
        attached.forEach(Runnable::run);
        thread.close();
        own.close();
    }

    private void start() {
        Set<String> members = Set.copyOf(bus.members());
        for (String serverId : List.copyOf(copies.keySet())) if (!members.contains(serverId)) left(serverId);
        members.forEach(this::joined);
        askAll();
    }

    private void askAll() {
        askedAt = now();
        isTold = true;
        own.say("ask", Addressed.EVERYONE);
        copies.values().forEach(runs -> expectAnswer(runs, askedAt + ANSWER_MS));
    }

    private void expectAnswer(Map<String, PlayerCopy> runs, double by) {
        for (PlayerCopy copy : runs.values()) copy.dropAt = Math.min(copy.dropAt, by);
        if (!runs.isEmpty()) mendSoon();
    }

    private void joined(String serverId) {
        copies.putIfAbsent(serverId, new HashMap<>());
        if (departed.remove(serverId)) own.say("ask", serverId);
    }

    private void left(String serverId) {
        Map<String, PlayerCopy> runs = copies.remove(serverId);
        if (runs == null || runs.isEmpty()) return;
        departed.add(serverId);
        if (departed.size() > MAX_DEPARTED) departed.remove(departed.iterator().next());
        runs.values().forEach(PlayerCopy::clear);
    }

    private void hear(Message message) {
        String origin = message.origin();
        // Nothing would say when one that is no member has gone.
        Map<String, PlayerCopy> runs = copies.get(origin);
        PlayerNote note = PlayerNote.read(message).orElse(null);
        if (note == null) bus.member().log.warn("Discarded a malformed player list from " + origin);
        if (runs == null || note == null) return;
        if (!runs.containsKey(note.run())) addCopy(origin, runs, note.run());
        PlayerCopy copy = runs.get(note.run());
        copy.hear(note);
        if (note.op().equals("ask")) own.states.askedBy(origin);
        else if (note.op().equals("want")) own.lists.askedBy(origin);
        if (!copy.isBehind()) copy.wantedAt = LONG_AGO;
        // The rest of a list is on its way.
        else if (note.op().equals("list")) copy.wantedAt = now();
        if (copy.isBehind()) want(origin, copy);
    }

    /** A server that restarts quickly is never reported away, so only its new run tells of the end of the old. */
    private void addCopy(String serverId, Map<String, PlayerCopy> runs, String run) {
        if (!runs.isEmpty()) {
            expectAnswer(runs, now() + REPLACED_ANSWER_MS);
            own.say("ask", serverId);
        }
        runs.put(run, new PlayerCopy(own));
    }

    /** The bus reports a leave only when the last process with a server's id ends, so an earlier one shows only by silence. */
    private void audit() {
        if (!bus.connected()) return;
        own.repeatState();
        copies.forEach((serverId, runs) -> {
            boolean hasTwin = runs.size() > 1;
            double silentSince = now() - (hasTwin ? TWIN_SILENCE_MS : SILENCE_MS);
            if (runs.values().stream().noneMatch(copy -> copy.isSuspect(silentSince))) return;
            expectAnswer(runs, now() + (hasTwin ? TWIN_ANSWER_MS : ANSWER_MS));
            own.say("ask", serverId);
        });
    }

    private void want(String serverId, PlayerCopy copy) {
        mendSoon();
        if (now() - copy.wantedAt < WANT_AGAIN_MS) return;
        copy.wantedAt = now();
        own.say("want", serverId);
    }

    private void unsent() {
        isTold = false;
        mendSoon();
    }

    private void mendSoon() {
        if (!mendDue) thread.after(MEND_MS, this::mend);
        mendDue = true;
    }

    private void mend() {
        mendDue = false;
        if (bus.active().isEmpty()) return;
        if (!bus.connected()) {
            mendSoon();
            return;
        }
        if (!isTold && now() - askedAt >= WANT_AGAIN_MS) askAll();
        if (!isTold) mendSoon();
        copies.forEach((serverId, runs) -> {
            for (String run : List.copyOf(runs.keySet())) {
                PlayerCopy copy = runs.get(run);
                if (now() >= copy.dropAt) runs.remove(run).clear();
                else if (copy.isBehind()) want(serverId, copy);
                else if (copy.dropAt < NEVER) mendSoon();
            }
        });
    }
}
