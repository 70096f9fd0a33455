package dev.craftbus.internal.players;

import static dev.craftbus.internal.players.Claims.now;
import static dev.craftbus.internal.players.Copy.LONG_AGO;
import static dev.craftbus.internal.players.Copy.NEVER;

import dev.craftbus.Message;
import dev.craftbus.PlayerDirectory;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.bus.Watcher;
import dev.craftbus.internal.wire.Addressed;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Semaphore;

/**
 * Keeps a copy of every other directory's list. Each list has a version, so a copy knows when to ask again. It hears
 * the link itself, not through the handlers' lane, and all its private methods but {@link #queue} run on the timer thread.
 */
public final class Exchange implements Watcher {
    private static final long MEND_MS = 100;
    private static final long WANT_AGAIN_MS = 2000;
    /** For a directory to answer when its server may be relinking. */
    private static final long ANSWER_MS = 10_000;
    /** The same, once its server has a newer one. */
    private static final long REPLACED_ANSWER_MS = Gatherer.GATHER_MS + 100;

    /** The same, beside a twin. */
    private static final long TWIN_ANSWER_MS = 3000;
    /** A directory that lists players is asked whether it still runs after this much silence. */
    private static final long SILENCE_MS = OwnList.REPEAT_MS * 3 / 2;

    private static final long TWIN_SILENCE_MS = 2000;
    private static final long AUDIT_MS = 1000;
    private static final int MAX_DEPARTED = 16_384;
    /** Of the link's events, each at most one message. */
    private static final int MAX_WAITING = 1024;

    private final Member member;
    private final Log log;
    private final Workers workers;
    private final OwnList own;
    private final Semaphore room = new Semaphore(MAX_WAITING);
    private final Runnable unwatch;
    /** For each member of the bus, by run. */
    private final Map<String, Map<String, Copy>> copies = new HashMap<>();
    /** Those that had a directory, oldest first. One that returns may not know that it was away. */
    private final Set<String> departed = new LinkedHashSet<>();
    /** False once a note could not be sent, until an {@code ask} has been. */
    private boolean isTold = true;

    private boolean mendDue;
    private double askedAt = LONG_AGO;

    public Exchange(Member member, Claims claims, Workers workers) {
        this.member = member;
        this.workers = workers;
        log = member.log();
        own = new OwnList(member, claims, workers, this::unsent);
        unwatch = member.watch(this);
        workers.every(AUDIT_MS, this::audit);
        if (member.isRegistered()) workers.soon(this::start);
    }

    /** Returns the undo. */
    public Runnable add(PlayerDirectory.Player player) {
        return own.add(player);
    }

    public boolean setData(String uuid, String data) {
        return own.setData(Claims.idOf(uuid), data);
    }

    public void close() {
        unwatch.run();
        workers.stop();
        room.release(MAX_WAITING);
        own.close();
    }

    @Override
    public void arrived(Message message) {
        if (message.type().equals(Note.TYPE) && !message.origin().equals(member.serverId())) queue(() -> hear(message));
    }

    @Override
    public void doubted(String type) {
        if (type.isEmpty() || type.equals(Note.TYPE)) queue(this::start);
    }

    /** The others may have been told that this member left. */
    @Override
    public void linked() {
        queue(() -> {
            own.say("state", Addressed.EVERYONE);
            mendSoon();
        });
    }

    @Override
    public void joined(String serverId) {
        queue(() -> admit(serverId));
    }

    @Override
    public void left(String serverId) {
        queue(() -> drop(serverId));
    }

    /** The link stops reading while there is no room, so that nothing is dropped. */
    private void queue(Runnable event) {
        room.acquireUninterruptibly();
        workers.soon(() -> {
            room.release();
            event.run();
        });
    }

    private void start() {
        Set<String> members = Set.copyOf(member.members());
        for (String serverId : List.copyOf(copies.keySet())) if (!members.contains(serverId)) drop(serverId);
        members.forEach(this::admit);
        askAll();
    }

    private void askAll() {
        askedAt = now();
        isTold = true;
        own.say("ask", Addressed.EVERYONE);
        copies.values().forEach(runs -> expectAnswer(runs, askedAt + ANSWER_MS));
    }

    private void expectAnswer(Map<String, Copy> runs, double by) {
        for (Copy copy : runs.values()) copy.dropAt = Math.min(copy.dropAt, by);
        if (!runs.isEmpty()) mendSoon();
    }

    private void admit(String serverId) {
        copies.putIfAbsent(serverId, new HashMap<>());
        if (departed.remove(serverId)) own.say("ask", serverId);
    }

    private void drop(String serverId) {
        Map<String, Copy> runs = copies.remove(serverId);
        if (runs == null || runs.isEmpty()) return;
        departed.add(serverId);
        if (departed.size() > MAX_DEPARTED) departed.remove(departed.iterator().next());
        runs.values().forEach(Copy::clear);
    }

    private void hear(Message message) {
        String origin = message.origin();
        // Nothing would say when one that is no member has gone.
        Map<String, Copy> runs = copies.get(origin);
        Note note = Note.read(message).orElse(null);
        if (note == null) log.warn("Discarded a malformed player list from " + origin);
        if (runs == null || note == null) return;
        if (!runs.containsKey(note.run())) addCopy(origin, runs, note.run());
        Copy copy = runs.get(note.run());
        copy.hear(note);
        own.answer(note.op(), origin);
        if (!copy.isBehind()) copy.wantedAt = LONG_AGO;
        // The rest of a list is on its way.
        else if (note.op().equals("list")) copy.wantedAt = now();
        if (copy.isBehind()) want(origin, copy);
    }

    /** A server that restarts quickly is never reported away, so only its new run tells of the end of the old. */
    private void addCopy(String serverId, Map<String, Copy> runs, String run) {
        if (!runs.isEmpty()) {
            expectAnswer(runs, now() + REPLACED_ANSWER_MS);
            own.say("ask", serverId);
        }
        runs.put(run, new Copy(own));
    }

    /** The bus reports a leave only when the last process with a server's id ends, so an earlier one shows only by silence. */
    private void audit() {
        if (!member.connected()) return;
        own.repeatState();
        copies.forEach((serverId, runs) -> {
            boolean hasTwin = runs.size() > 1;
            double silentSince = now() - (hasTwin ? TWIN_SILENCE_MS : SILENCE_MS);
            if (runs.values().stream().noneMatch(copy -> copy.isSuspect(silentSince))) return;
            expectAnswer(runs, now() + (hasTwin ? TWIN_ANSWER_MS : ANSWER_MS));
            own.say("ask", serverId);
        });
    }

    private void want(String serverId, Copy copy) {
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
        if (!mendDue) workers.soon(MEND_MS, this::mend);
        mendDue = true;
    }

    private void mend() {
        mendDue = false;
        if (!member.connected()) return;
        if (!isTold && now() - askedAt >= WANT_AGAIN_MS) askAll();
        if (!isTold) mendSoon();
        copies.forEach((serverId, runs) -> {
            for (String run : List.copyOf(runs.keySet())) {
                Copy copy = runs.get(run);
                if (now() >= copy.dropAt) runs.remove(run).clear();
                else if (copy.isBehind()) want(serverId, copy);
                else if (copy.dropAt < NEVER) mendSoon();
            }
        });
    }
}
