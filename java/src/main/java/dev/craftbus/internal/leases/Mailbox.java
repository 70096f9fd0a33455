package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.Lease;
import dev.craftbus.Lease.Letter;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.KnownLetters.Known;
import dev.craftbus.internal.leases.KnownLetters.State;
import java.util.ArrayDeque;
import java.util.List;
import java.util.NavigableMap;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;

/**
 * Gives one lease its letters, in rounds: it reads some, offers them to the handler, and waits for their save. The lock of
 * the holdings guards its state.
 */
final class Mailbox {
    private static final int LETTERS_PER_ROUND = 200;
    private static final long MAX_RETRY_MS = 30_000;

    private final KnownLetters letters = new KnownLetters();
    private final Queue<Known> toOffer = new ArrayDeque<>();
    private final HeldLease<?> lease;
    private final Object lock;
    private final Store store;
    private final Workers workers;
    private final Log log;
    private Lease.MailHandler handler;
    private boolean isInRound;
    /** Another round is wanted. */
    private boolean isDue;
    /** The table may differ from the known letters. */
    private boolean isBehind;
    /** Null unless the round waits for the lease's lane. It completes once the applied letters are saved. */
    private CompletableFuture<Void> offering;

    private Known inHandler;
    private int failures;
    private long retryAt = Workers.now();

    Mailbox(HeldLease<?> lease, Parts<?> parts) {
        this.lease = lease;
        lock = parts.holdings();
        store = parts.store();
        workers = parts.workers();
        log = parts.log();
    }

    void receive(Lease.MailHandler next) {
        synchronized (lock) {
            handler = next;
            for (Known known : letters.inState(State.FAILED)) known.state = State.WAITING;
            wake();
        }
    }

    /** A letter may have been stored. */
    void expectMail() {
        synchronized (lock) {
            isBehind = true;
            wake();
        }
    }

    /** Needs the lock. A check has read the digest of the waiting letters. Letters that were left are offered again. */
    void see(long digest) {
        List<Long> known = letters.seqs();
        if (digest != MailRows.digestOf(known)) isBehind = true;
        if (isBehind || !known.isEmpty()) wake();
    }

    /** A save has marked these letters as done. */
    void forget(List<Long> seqs) {
        synchronized (lock) {
            letters.forget(seqs);
        }
    }

    /** Queues the round's next step in the lease's lane, if it has one to take. */
    void stepInLane() {
        synchronized (lock) {
            Lane lane = lease.lane();
            if (offering == null || lane.offer(() -> step(lane), 0)) return;
            endOffering().completeExceptionally(new RejectedExecutionException());
        }
    }

    /** Ends the handler's turn, if this thread is in it, and takes the snapshots that it has held back. */
    void leaveHandler(State outcome) {
        List<Runnable> heldBack;
        synchronized (lock) {
            if (!lease.gate.isInside()) return;
            inHandler.state = outcome;
            if (outcome == State.APPLIED) lease.ledger.applied(inHandler.seq);
            heldBack = lease.gate.leave();
        }
        heldBack.forEach(Runnable::run);
    }

    private void wake() {
        isDue = true;
        if (isInRound || handler == null || !lease.held() || Workers.now() < retryAt) return;
        isInRound = true;
        // After a failed save, no more letters are applied until one has succeeded.
        isDue = owesSave();
        CompletableFuture<Void> round = owesSave()
                ? offer(List.of())
                : (isBehind ? read() : CompletableFuture.<Void>completedFuture(null))
                        .thenCompose(read -> offerWaiting());
        round.whenCompleteAsync((nothing, error) -> endRound(error), workers::soon);
    }

    /** The save or the read has logged any error, and a later check starts another round. */
    private void endRound(Throwable error) {
        synchronized (lock) {
            isInRound = false;
            if (error != null) retryAt = Workers.now() + Backoff.millis(failures++, MAX_RETRY_MS);
            else failures = 0;
            if (isDue) wake();
        }
    }

    private CompletableFuture<Void> read() {
        List<Long> known = letters.seqs();
        int more = letters.isFull() ? 0 : LETTERS_PER_ROUND;
        isBehind = false;
        return store.mail(rows -> rows.list(lease.id, known, more))
                .whenComplete((listed, error) -> {
                    if (error == null) return;
                    expectMail();
                    if (lease.held()) log.warn("The mail for " + lease.what + " could not be read", Log.causeOf(error));
                })
                .thenAccept(listed -> takeIn(listed, listed.size() == known.size() + more, more > 0));
    }

    private void takeIn(NavigableMap<Long, Letter> listed, boolean isCut, boolean hadRoom) {
        int known;
        synchronized (lock) {
            letters.become(listed, isCut);
            if (hadRoom && isCut) expectMail();
            if (!hadRoom || !letters.isFull()) return;
            known = letters.seqs().size();
        }
        log.warn(known + " letters for " + lease.what + " are not applied. Later ones wait for those");
    }

    private CompletableFuture<Void> offerWaiting() {
        synchronized (lock) {
            List<Known> waiting = letters.inState(State.WAITING);
            return waiting.isEmpty() ? completedFuture(null) : offer(waiting);
        }
    }

    private CompletableFuture<Void> offer(List<Known> waiting) {
        var saved = new CompletableFuture<Void>();
        offering = saved;
        toOffer.addAll(waiting);
        stepInLane();
        return saved;
    }

    /** Offers one letter, or saves once there is none left. A lane that the lease has since left must do neither. */
    private void step(Lane from) {
        Runnable next;
        synchronized (lock) {
            if (offering == null || from != lease.lane()) return;
            if (lease.held() && !toOffer.isEmpty()) {
                if (!lease.gate.enter(this::stepInLane)) return;
                inHandler = toOffer.remove();
                next = handling(handler, inHandler.letter);
            } else next = saving(endOffering());
        }
        next.run();
    }

    private Runnable handling(Lease.MailHandler current, Letter letter) {
        return () -> {
            State outcome = State.FAILED;
            try {
                outcome = current.apply(letter) ? State.APPLIED : State.WAITING;
            } catch (Throwable error) {
                String which = "the letter " + letter.id() + " for " + lease.what;
                log.unheard("The handler of " + which + " failed. The letter waits for the next lease", error);
            }
            leaveHandler(outcome);
            stepInLane();
        };
    }

    private Runnable saving(CompletableFuture<Void> saved) {
        if (!lease.held() || !owesSave()) return () -> saved.complete(null);
        return () -> lease.save().whenComplete((nothing, error) -> {
            if (error == null) saved.complete(null);
            else saved.completeExceptionally(error);
        });
    }

    private CompletableFuture<Void> endOffering() {
        CompletableFuture<Void> saved = offering;
        offering = null;
        toOffer.clear();
        return saved;
    }

    private boolean owesSave() {
        return !letters.inState(State.APPLIED).isEmpty();
    }
}
