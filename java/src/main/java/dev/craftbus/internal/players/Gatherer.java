package dev.craftbus.internal.players;

import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.wire.Addressed;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** Answers a lone asker at once and a crowd together, or a fleet's start would cost the square of its size. */
final class Gatherer {
    static final long GATHER_MS = 500;
    /** More askers than this get one message for everyone. */
    private static final int MAX_DIRECT = 8;

    private final Workers workers;
    private final Consumer<String> answer;
    private final Set<String> waiting = new LinkedHashSet<>();
    private boolean gathering;

    /** {@code answer} gets a server id, or {@link Addressed#EVERYONE}. */
    Gatherer(Workers workers, Consumer<String> answer) {
        this.workers = workers;
        this.answer = answer;
    }

    void askedBy(String serverId) {
        waiting.add(serverId);
        if (!gathering) answerAll();
    }

    private void answerAll() {
        List<String> askers = waiting.size() > MAX_DIRECT ? List.of(Addressed.EVERYONE) : List.copyOf(waiting);
        waiting.clear();
        gathering = !askers.isEmpty();
        if (gathering) workers.soon(GATHER_MS, this::answerAll);
        askers.forEach(answer);
    }
}
