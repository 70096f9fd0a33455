package dev.craftbus.internal.leases;

import dev.craftbus.internal.leases.Rows.Row;
import dev.craftbus.internal.leases.Silence.Word;
import java.util.concurrent.CompletableFuture;

/** One wait of {@code tryAcquire} for a sign of life, from the lease's owner or from a newcomer that has a ticket for it. */
final class Knock extends Follower {
    /** It completes under this object's lock, so go on from it on another thread. */
    final CompletableFuture<Boolean> isVacant = new CompletableFuture<>();

    /** {@code first} is from before the knock. */
    Knock(String id, Row first, long takeOverMs) {
        super(id, first, takeOverMs);
        // The row does not name a newcomer, and one that is silent has no data to lose.
        if (first.owner() == null) silence.word = Word.ABSENT;
    }

    @Override
    synchronized void hear(Word word) {
        if (word == Word.WORKING) isVacant.complete(false);
        silence.word = word;
    }

    @Override
    synchronized void see(Row row) {
        silence.grow();
        if (!isUnanswered(row)) isVacant.complete(false);
        else if (row.isIdle() || silence.allowsForce()) isVacant.complete(true);
    }

    @Override
    void failed(Throwable error) {
        isVacant.completeExceptionally(error);
    }

    boolean isUnanswered(Row row) {
        return row.token() == first.token()
                && row.ticket() == first.ticket()
                && row.answers().heard() <= first.answers().knocks();
    }
}
