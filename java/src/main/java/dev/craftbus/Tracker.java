package dev.craftbus;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BooleanSupplier;

/**
 * Works out who is there and what this member has missed, by the rules under "Tracking" in docs/link.md. It has no clock:
 * times are milliseconds from its own start.
 */
final class Tracker {
    /** Called under the tracker's lock. */
    interface Events {
        void gap(Gap gap);

        void duplicate(String serverId);

        void join(String serverId);

        void leave(String serverId);
    }

    private static final long REORDER_MS = 3000;
    private static final long SILENCE_MS = 12_000;
    private static final long RESTART_SILENCE_MS = 8000;
    private static final long LISTED_LAG_MS = 10_000;
    /** Runs remembered. Past this, the one that ended first is forgotten, or else the oldest. */
    private static final int MAX_RUNS = 16_384;

    private static final long NEVER = Long.MAX_VALUE / 2;

    private enum State {
        /** Alive by its own messages and heartbeats. */
        HEARD,
        /** Alive by the relay's roster, so no heartbeat is due. */
        LISTED,
        /** The roster has dropped it, and it may yet be back. */
        AWAY,
        SILENT,
        REPLACED,
        /** It said goodbye, which is final. */
        LEFT
    }

    private record Key(long run, String origin) {}

    /** One member, from one {@code register()} to its end. */
    private static final class Run {
        final Key key;
        final Sequence sequence = new Sequence();
        final long firstNumber;
        final long firstHeard;
        long lastHeard;
        State state = State.SILENT;
        /** When a later run with its id was first heard, until this one is known to have outlived that. */
        long succeededAt = NEVER;
        /** It has said that no other should have its id. */
        boolean exclusive;

        boolean warned;

        Run(Key key, long firstNumber, long now) {
            this.key = key;
            this.firstNumber = firstNumber;
            firstHeard = now;
        }

        boolean alive() {
            return state == State.HEARD || state == State.LISTED;
        }

        long aliveUntil(long now) {
            return state == State.LISTED ? now - LISTED_LAG_MS : lastHeard;
        }
    }

    private final Map<Key, Run> runs = new LinkedHashMap<>();
    private final Set<Run> ended = new LinkedHashSet<>();
    /** Those that have not been replaced, or left. */
    private final Map<String, List<Run>> byOrigin = new TreeMap<>();
    /** Those that {@link #check} could have news of. A listed run with nothing missing costs nothing. */
    private final Set<Run> watched = new LinkedHashSet<>();

    private final String ownId;
    private final long ownRun;
    private final BooleanSupplier sharesId;
    private final Events events;
    /** A burst comes from one run, which then need not be looked up. */
    private Run latest;

    Tracker(String ownId, long ownRun, BooleanSupplier sharesId, Events events) {
        this.ownId = ownId;
        this.ownRun = ownRun;
        this.sharesId = sharesId;
        this.events = events;
    }

    /** False if the message was handled before. */
    synchronized boolean hear(Message message, Trailer trailer, long now) {
        if (trailer.run() == ownRun) return true;
        boolean heartbeat = message.type().equals(Reserved.HEARTBEAT);
        boolean goodbye = message.type().equals(Reserved.GOODBYE);
        boolean numbered = !heartbeat && !goodbye;
        Run run = find(new Key(trailer.run(), message.origin()), trailer.number() + (numbered ? 0 : 1), now);
        if (heartbeat) run.exclusive = !message.payload().equals(Reserved.SHARED_ID);
        if (!numbered) run.sequence.expect(trailer.number(), now);
        boolean fresh = !numbered || run.sequence.accept(trailer.number(), now);
        if (run.sequence.hasUnreported()) watched.add(run);
        if (goodbye) enter(run, State.LEFT);
        else if (run.state != State.LISTED) enter(run, State.HEARD);
        return fresh;
    }

    synchronized void hearRoster(Roster roster, long now) {
        for (Roster.Entry entry : roster.runs()) {
            var key = new Key(entry.run(), entry.id());
            if (entry.run() == ownRun
                    || !(entry.live() || (runs.containsKey(key) && runs.get(key).alive()))) continue;
            Run run = find(key, entry.last() + 1, now);
            run.exclusive = !entry.shared();
            run.sequence.expect(entry.last(), now);
            if (roster.initial()) run.sequence.takeOverdue(now);
            watched.add(run);
            enter(run, entry.live() ? State.LISTED : State.AWAY);
        }
    }

    /** The relay is gone, and its word with it. Each run has the usual time to be heard of again. */
    synchronized void loseRoster(long now) {
        for (Run run : runs.values()) {
            if (run.state != State.LISTED) continue;
            run.lastHeard = now;
            enter(run, State.HEARD);
        }
    }

    /** Reports whatever has become overdue. */
    synchronized void check(long now) {
        for (Run run : List.copyOf(watched)) {
            Gap.Reason reason = judge(run, now);
            if (reason != null && !run.key.origin.equals(ownId)) events.gap(new Gap(reason, run.key.origin, ""));
            boolean unsettled = judgeTwins(run, now) || run.succeededAt != NEVER || run.sequence.hasUnreported();
            if (!unsettled && run.state != State.HEARD && run.state != State.AWAY) watched.remove(run);
        }
    }

    synchronized List<String> members() {
        return byOrigin.keySet().stream().filter(this::isMember).toList();
    }

    private boolean isMember(String id) {
        return !id.equals(ownId)
                && byOrigin.getOrDefault(id, List.of()).stream().anyMatch(Run::alive);
    }

    private Gap.Reason judge(Run run, long now) {
        long missing = run.sequence.takeOverdue(now - REORDER_MS);
        if (run.alive() && run.aliveUntil(now) - run.succeededAt > REORDER_MS) run.succeededAt = NEVER;
        boolean succeeded = now - run.succeededAt >= REORDER_MS;
        long quiet = now - run.lastHeard;
        boolean over = switch (run.state) {
            case HEARD -> quiet >= (succeeded ? RESTART_SILENCE_MS : SILENCE_MS);
            case AWAY -> quiet >= REORDER_MS;
            // It may have saved more between going quiet and stopping.
            case SILENT -> succeeded;
            default -> false;
        };
        if (over) {
            boolean restarted = run.succeededAt != NEVER;
            enter(run, restarted ? State.REPLACED : State.SILENT);
            return restarted ? Gap.Reason.RESTARTED : Gap.Reason.SILENT;
        }
        if (missing == Sequence.NONE) return null;
        return missing < run.firstNumber ? Gap.Reason.MID_SEQUENCE : Gap.Reason.MISSED;
    }

    /** Warns if another live member claims this run's id. True while that is still open. */
    private boolean judgeTwins(Run run, long now) {
        if (!run.exclusive || !run.alive() || run.warned) return false;
        Run twin = byOrigin.get(run.key.origin).stream()
                .filter(other -> other != run && other.exclusive && other.alive())
                .findFirst()
                .orElse(null);
        boolean own = run.key.origin.equals(ownId) && !sharesId.getAsBoolean();
        if (!own && twin == null) return false;
        long from = Math.max(run.firstHeard, own ? 0 : twin.firstHeard);
        long until = Math.min(run.aliveUntil(now), own ? now : twin.aliveUntil(now));
        // After a restart the old run's last messages may still be on their way, so a short overlap proves nothing.
        if (until - from <= REORDER_MS) return true;
        run.warned = true;
        if (twin != null) twin.warned = true;
        events.duplicate(run.key.origin);
        return false;
    }

    private void enter(Run run, State state) {
        if (run.state == state || run.state == State.LEFT) return;
        String origin = run.key.origin;
        boolean wasMember = isMember(origin);
        boolean over = state == State.REPLACED || state == State.LEFT;
        run.state = state;
        List<Run> named = byOrigin.computeIfAbsent(origin, id -> new ArrayList<>(1));
        named.remove(run);
        if (over) run.succeededAt = NEVER;
        else named.add(run);
        if (named.isEmpty()) byOrigin.remove(origin);
        if (over || state == State.SILENT) ended.add(run);
        else ended.remove(run);
        watched.add(run);
        if (wasMember && !isMember(origin)) events.leave(origin);
        else if (!wasMember && isMember(origin)) events.join(origin);
    }

    private Run find(Key key, long firstNumber, long now) {
        Run run = latest != null && latest.key.equals(key) ? latest : runs.get(key);
        if (run == null) {
            if (runs.size() >= MAX_RUNS)
                forget((ended.isEmpty() ? runs.values() : ended).iterator().next());
            for (Run earlier : byOrigin.getOrDefault(key.origin, List.of())) {
                earlier.succeededAt = Math.min(earlier.succeededAt, now);
                watched.add(earlier);
            }
            run = new Run(key, firstNumber, now);
            runs.put(key, run);
        }
        run.lastHeard = now;
        latest = run;
        return run;
    }

    private void forget(Run run) {
        enter(run, State.LEFT);
        runs.remove(run.key);
        ended.remove(run);
        watched.remove(run);
    }
}
