package dev.craftbus.internal.leases;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.bus.UrgentHandler;
import dev.craftbus.internal.leases.Silence.Word;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** How a newcomer hurries an owner over the bus. docs/wire-format.md describes the request and its replies. */
final class Questions {
    /** In a question, this ticket only asks whether the server has the lease. */
    static final long NO_TICKET = 0;

    /** An owner that has not let go after this long says so. */
    private static final long REPLY_MS = 1000;

    private static final Duration TIMEOUT = Duration.ofSeconds(2);
    private static final long ASK_EVERY_MS = 500;
    private static final Pattern QUESTION = Pattern.compile("(\\d{1,18}) (.+)", Pattern.DOTALL);
    private static final String NOT_YET = "failing";
    private static final String NONE = "none";

    private final Member member;
    private final String type;
    private final Holdings<?> holdings;
    private final Workers workers;

    Questions(Member member, String name, Holdings<?> holdings, Workers workers) {
        this.member = member;
        this.holdings = holdings;
        this.workers = workers;
        type = typeOf(name);
    }

    static String typeOf(String name) {
        return "craftbus.lease." + name;
    }

    /** Returns the undo. The bus's executor may be a game thread that is stalled, so replies do not wait for it. */
    Runnable answerNewcomers() {
        return member.respond(type, (UrgentHandler) request -> answer(request.payload()));
    }

    /** Asks the owner until {@code until} is done, and passes on what the bus says each time. */
    void keepAsking(String owner, long ticket, String id, Future<?> until, Consumer<Word> hear) {
        if (until.isDone()) return;
        long again = Workers.now() + ASK_EVERY_MS;
        ask(owner, ticket, id).thenAccept(word -> {
            hear.accept(word);
            workers.after(again - Workers.now(), () -> keepAsking(owner, ticket, id, until, hear));
        });
    }

    private CompletableFuture<Word> ask(String owner, long ticket, String id) {
        String question = ticket + " " + id;
        boolean isOwn = owner.equals(member.serverId());
        if (!isOwn && !member.connected()) return completedFuture(Word.UNKNOWN);
        return (isOwn ? answer(question) : member.request(owner, type, question, TIMEOUT)).handle((reply, error) -> {
            if (error == null)
                return (ticket == NO_TICKET ? !reply.equals(NONE) : reply.equals(NOT_YET)) ? Word.WORKING : Word.LET_GO;
            boolean isAbsent = Log.causeOf(error) instanceof CraftbusException failure
                    && (failure.code() == Code.NO_HANDLER
                            || (failure.code() == Code.NO_MEMBER && !failure.provisional()));
            return isAbsent ? Word.ABSENT : Word.UNKNOWN;
        });
    }

    private CompletableFuture<String> answer(String question) {
        Matcher parts = QUESTION.matcher(question);
        if (!parts.matches()) return completedFuture(NONE);
        long ticket = Long.parseLong(parts.group(1));
        if (ticket == NO_TICKET) return completedFuture(holdings.has(parts.group(2)) ? "held" : NONE);
        return completedFuture(parts.group(2))
                .thenComposeAsync(
                        id -> holdings.handOver(id, ticket)
                                .map(letGo -> letGo.thenApply(ended -> "free"))
                                .orElse(completedFuture(NONE)),
                        workers::soon)
                .completeOnTimeout(NOT_YET, REPLY_MS, MILLISECONDS);
    }
}
