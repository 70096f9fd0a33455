package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.failedFuture;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Message;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.bus.Watcher;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * The mail of one name on one server: it stores what is posted, tells the owners, and deletes old letters. The lock of the
 * holdings guards its state.
 */
final class PostOffice implements Watcher {
    private static final int MAX_WAITING = 100_000;
    private static final int LETTERS_PER_JOB = 1000;
    private static final int TRIES = 3;
    private static final long MAX_RETRY_MS = 1000;
    /** The longest keys still fit a message. */
    private static final int KEYS_PER_MESSAGE = 50;

    private static final long PRUNE_EVERY_MS = 3_600_000;
    /** Closing waits for all turns of the holdings. No key in the table has capitals. */
    private static final String STORING = "STORING", PRUNING = "PRUNING";

    private record Post(Outgoing letter, CompletableFuture<Void> stored) {}

    /** One job at a time stores the first of these, which keeps their order and leaves the pool to the saves. */
    private final Queue<Post> waiting = new ArrayDeque<>();

    private final Quota quota = new Quota(MAX_WAITING);
    private final Member member;
    private final String name;
    private final Holdings<?> holdings;
    private final Store store;
    private final Workers workers;
    private final Consumer<List<String>> expectMail;
    private long prunedAt = Workers.now() - PRUNE_EVERY_MS;

    /** {@code expectMail} gets the keys for which this server or another has stored letters. */
    PostOffice(
            Member member,
            String name,
            Holdings<?> holdings,
            Store store,
            Workers workers,
            Consumer<List<String>> expectMail) {
        this.member = member;
        this.name = name;
        this.holdings = holdings;
        this.store = store;
        this.workers = workers;
        this.expectMail = expectMail;
    }

    /** A message that is missed needs no mending, as the next check finds its letters. */
    @Override
    public void arrived(Message message) {
        if (message.type().equals(Questions.typeOf(name)))
            expectMail.accept(List.of(message.payload().split("\n")));
    }

    CompletableFuture<Void> post(Outgoing letter) {
        var stored = new CompletableFuture<Void>();
        synchronized (holdings) {
            if (holdings.isClosing()) return failedFuture(Keeper.closed());
            if (quota.isFull()) return failedFuture(quota.refusal("to be stored"));
            quota.add(letter.payload());
            waiting.add(new Post(letter, stored));
            if (waiting.size() == 1) storeInTurn();
        }
        return workers.forUser(stored);
    }

    /** A lease's save has stored these. */
    void saved(Ledger.Changes changes) {
        announce(changes.posted());
        synchronized (holdings) {
            if (changes.done().isEmpty() || Workers.now() - prunedAt < PRUNE_EVERY_MS) return;
            prunedAt = Workers.now();
        }
        prune();
    }

    /** Needs the lock. */
    private void storeInTurn() {
        List<Outgoing> letters =
                waiting.stream().limit(LETTERS_PER_JOB).map(Post::letter).toList();
        holdings.inTurn(
                STORING,
                () -> insert(letters, 1).whenCompleteAsync((nothing, error) -> settle(letters, error), workers::soon));
    }

    private CompletableFuture<Void> insert(List<Outgoing> letters, int tries) {
        Store.MailWork<Void> insert = rows -> {
            rows.insert(letters);
            return null;
        };
        return store.mail(insert).exceptionallyCompose(error -> {
            if (tries >= TRIES) return failedFuture(error);
            return workers.pause(Backoff.millis(tries - 1, MAX_RETRY_MS))
                    .thenCompose(over -> insert(letters, tries + 1));
        });
    }

    /** A failure ends every post that waits. It is logged, since callers drop the future. */
    private void settle(List<Outgoing> letters, Throwable error) {
        var ended = new ArrayList<Post>();
        synchronized (holdings) {
            for (int left = error == null ? letters.size() : waiting.size(); left > 0; left--)
                ended.add(waiting.remove());
            for (Post post : ended) quota.remove(post.letter.payload());
            if (!waiting.isEmpty()) storeInTurn();
        }
        if (error == null) {
            announce(letters);
            for (Post post : ended) post.stored.complete(null);
            return;
        }
        Throwable failure = unstored(Log.causeOf(error));
        member.log().warn(failure.getMessage());
        for (Post post : ended) post.stored.completeExceptionally(failure);
    }

    private Throwable unstored(Throwable cause) {
        if (cause instanceof CraftbusException known && known.code() == Code.REFUSED) return cause;
        String why = "Mail for the " + name + " may or may not have been stored: " + Log.reasonOf(cause);
        return new CraftbusException(Code.SAVE_UNKNOWN, why).initCause(cause);
    }

    private void announce(List<Outgoing> letters) {
        List<String> ids = letters.stream().map(Outgoing::key).distinct().toList();
        if (!ids.isEmpty()) expectMail.accept(ids);
        for (int at = 0; at < ids.size() && member.connected(); at += KEYS_PER_MESSAGE) {
            String some = String.join("\n", ids.subList(at, Math.min(ids.size(), at + KEYS_PER_MESSAGE)));
            member.attempt(new Message(Questions.typeOf(name), member.serverId(), some));
        }
    }

    private void prune() {
        if (holdings.isClosing()) return;
        holdings.inTurn(
                PRUNING,
                () -> store.mail(MailRows::prune).whenComplete((hasMore, error) -> {
                    if (error != null)
                        member.log().warn("Old letters could not be deleted from craftbus_mail", Log.causeOf(error));
                    else if (hasMore) prune();
                }));
    }
}
