package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answers;
import dev.craftbus.internal.leases.Rows.Row;
import dev.craftbus.internal.leases.Silence.Word;
import java.util.concurrent.CompletableFuture;

/** One newcomer's wait for one owner to let go. */
final class Wait extends Follower {
    /** A stalled owner is waited for this many times as long as a silent one. */
    private static final int STALLED_FACTOR = 3;
    /** However long the owner's queue of saves is. */
    private static final long MAX_SAVING_MS = 300_000;

    /** How a newcomer may try to take the lease. */
    enum Verdict {
        IF_FREE,
        BY_FORCE
    }

    private final String what;
    private Answers answers;
    private long savingAt = since;
    private CompletableFuture<Verdict> verdict = new CompletableFuture<>();

    /** {@code first} has the newcomer's ticket. */
    Wait(String id, Row first, String what, long takeOverMs) {
        super(id, first, takeOverMs);
        this.what = what;
        answers = first.answers();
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

    @Override
    synchronized void hear(Word next) {
        if (next == Word.WORKING) silence.reset();
        if (next == Word.LET_GO && silence.word != next) verdict.complete(Verdict.IF_FREE);
        silence.word = next;
    }

    @Override
    synchronized void see(Row row) {
        silence.grow();
        if (row.ticket() != first.ticket()) verdict.completeExceptionally(overtaken(what));
        else if (row.owner() == null) verdict.complete(Verdict.IF_FREE);
        else if (isSilent(row)) verdict.complete(Verdict.BY_FORCE);
        else if (isOverdue()) {
            String why = first.owner() + " has not saved " + what + " in "
                    + Math.round((Workers.now() - since) / 1000.0) + " s. Its game has stalled, or its log says why";
            verdict.completeExceptionally(new CraftbusException(Code.SAVE_FAILED, why));
        }
    }

    @Override
    synchronized void failed(Throwable error) {
        silence.reset();
        if (isOverdue()) verdict.completeExceptionally(error);
    }

    /** Notes the answers in the row, and says whether its owner has now been silent for long enough. */
    synchronized boolean isSilent(Row row) {
        Answers now = row.answers();
        if (now.saving() > answers.saving()) savingAt = Workers.now();
        if (now.saving() + now.stalled() > answers.saving() + answers.stalled()) {
            silence.reset();
            answers = now;
        }
        return silence.allowsForce();
    }

    private boolean isOverdue() {
        return Workers.now() - Math.min(savingAt, since + MAX_SAVING_MS) >= STALLED_FACTOR * silence.frozenAfter;
    }
}
