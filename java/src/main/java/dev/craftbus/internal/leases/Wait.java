package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answers;
import dev.craftbus.internal.leases.Rows.Row;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/** One newcomer's wait for one owner. The bus can shorten the wait, but only the table's silence allows force. */
final class Wait {
    /** An owner that is off the bus may miss one check, and then has this long for its answer to land. */
    private static final long ANSWER_MS = 300;
    /** A stalled owner is waited for this many times as long as a silent one. */
    private static final int STALLED_FACTOR = 3;
    /** However long the owner's queue of saves is. */
    private static final long MAX_SAVING_MS = 300_000;

    /** What the bus says of an owner. */
    enum Word {
        /** It has the lease, and has not saved yet. */
        WORKING,
        /** A server with its id does not have the lease. That may be a twin, or the owner after a restart. */
        LET_GO,
        /** No server has its id. The owner's link may only be cut. */
        ABSENT,
        UNKNOWN
    }

    /** How a newcomer may try to take the lease. */
    enum Verdict {
        IF_FREE,
        BY_FORCE
    }

    final String id;
    final long since = Workers.now();
    /** The time between reads of its row. */
    final long pollMs;

    private final Row first;
    private final String what;
    private final long deadAfter;
    private final long frozenAfter;
    private Answers answers;
    private Word word = Word.UNKNOWN;
    /** Only time in which the database was seen to work counts, so that its outage does not pass for the owner's death. */
    private long silentMs;

    private long seenAt = since;
    private long savingAt = since;
    private CompletableFuture<Verdict> verdict = new CompletableFuture<>();

    /** {@code first} has the newcomer's ticket. */
    Wait(String id, Row first, String what, long takeOverMs) {
        this.id = id;
        this.first = first;
        this.what = what;
        answers = answersIn(first);
        pollMs = first.checkEvery() / Watch.POLLS_PER_CHECK;
        deadAfter = 2 * first.checkEvery() + ANSWER_MS;
        frozenAfter = Math.max(deadAfter, takeOverMs);
    }

    static CraftbusException overtaken(String what) {
        return new CraftbusException(Code.LEASE_LOST, "A later call has asked for the lease of " + what);
    }

    /**
     * Completes when the lease is next worth trying for, and fails when the newcomer must give up. It does so under this
     * object's lock, so go on from it on another thread.
     */
    synchronized CompletableFuture<Verdict> next() {
        verdict = new CompletableFuture<>();
        return verdict;
    }

    synchronized void hear(Word next) {
        if (next == Word.WORKING) silentMs = 0;
        if (next == Word.LET_GO && word != next) verdict.complete(Verdict.IF_FREE);
        word = next;
    }

    synchronized void see(Row row) {
        long now = Workers.now();
        silentMs += Math.min(now - seenAt, pollMs + Watch.FIRST_POLL_MS);
        seenAt = now;
        if (row.ticket() != first.ticket()) verdict.completeExceptionally(overtaken(what));
        else if (row.owner() == null) verdict.complete(Verdict.IF_FREE);
        else if (isSilent(row)) verdict.complete(Verdict.BY_FORCE);
        else if (isOverdue()) {
            String why = first.owner() + " has not saved " + what + " in " + Math.round((now - since) / 1000.0)
                    + " s. Its game has stalled, or its log says why";
            verdict.completeExceptionally(new CraftbusException(Code.SAVE_FAILED, why));
        }
    }

    synchronized void failed(Throwable error) {
        silentMs = 0;
        seenAt = Workers.now();
        if (isOverdue()) verdict.completeExceptionally(error);
    }

    /** Notes the answers in the row, and says whether its owner has now been silent for long enough. */
    synchronized boolean isSilent(Row row) {
        Answers now = answersIn(row);
        if (now.saving() > answers.saving()) savingAt = Workers.now();
        if (now.saving() + now.stalled() > answers.saving() + answers.stalled()) {
            silentMs = 0;
            answers = now;
        }
        return silentMs >= (word == Word.LET_GO || word == Word.ABSENT ? deadAfter : frozenAfter);
    }

    private boolean isOverdue() {
        return Workers.now() - Math.min(savingAt, since + MAX_SAVING_MS) >= STALLED_FACTOR * frozenAfter;
    }

    private static Answers answersIn(Row row) {
        return Objects.requireNonNullElse(row.answers(), new Answers(0, 0));
    }
}
