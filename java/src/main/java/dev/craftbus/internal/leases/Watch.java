package dev.craftbus.internal.leases;

import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.leases.Rows.Answer;
import dev.craftbus.internal.leases.Rows.Row;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/**
 * Checks the rows of all leases that this server holds or waits for, in one query, whatever the state of the bus and of the
 * game's thread. Its counts belong to the timer thread.
 */
final class Watch {
    private static final long TICK_MS = 200;
    /** A newcomer's row is first read after this, since the bus usually ends its wait sooner. */
    static final long FIRST_POLL_MS = 400;
    /** In one of an owner's periods, a newcomer reads the row this often, and so does an owner whose checks fail. */
    static final int POLLS_PER_CHECK = 5;

    /** A check that has taken this long may be on a dead connection, so another starts beside it. */
    private static final long OVERDUE_MS = 1000;

    private static final int MAX_CHECKS = 3;
    /** This many failed checks in a row are each tried again at the next tick. */
    private static final int QUICK_RETRIES = 5;

    private final Set<Follower> followers = ConcurrentHashMap.newKeySet();
    private final LeaseOptions<?> options;
    private final Holdings<?> holdings;
    private final Store store;
    private final Workers workers;
    private final Log log;
    private final long tickMs;
    private long checkedAt = Workers.now();
    private int checks;
    private int failures;

    Watch(Parts<?> parts) {
        options = parts.options();
        holdings = parts.holdings();
        store = parts.store();
        workers = parts.workers();
        log = parts.log();
        tickMs = Math.min(TICK_MS, options.checkEveryMs());
        workers.every(tickMs, this::tick);
    }

    void poll(Follower follower, CompletableFuture<?> until) {
        followers.add(follower);
        until.whenComplete((value, error) -> followers.remove(follower));
    }

    private void tick() {
        long now = Workers.now();
        List<Follower> polled = followers.stream()
                .filter(follower -> now - follower.since >= FIRST_POLL_MS)
                .toList();
        long pace = holdings.holdsAny() ? ownersPace() : Long.MAX_VALUE;
        for (Follower follower : polled) pace = Math.min(pace, follower.silence.pollMs);
        if (checks > 0) pace = Math.max(pace, OVERDUE_MS);
        if (now - checkedAt + tickMs / 2 < pace || checks >= MAX_CHECKS) return;
        checkedAt = now;
        checks++;
        store.check(rows -> readAndAnswer(rows, polled))
                .whenCompleteAsync((nothing, error) -> checked(polled, error), workers::soon);
    }

    private long ownersPace() {
        long checkEvery = options.checkEveryMs();
        if (failures == 0) return checkEvery;
        return failures <= QUICK_RETRIES ? 0 : Math.max(Rows.CHECK_MS, checkEvery / POLLS_PER_CHECK);
    }

    private void readAndAnswer(Rows table, List<Follower> polled) throws Exception {
        List<String> awaited = polled.stream().map(follower -> follower.id).toList();
        table.awaitWritable(awaited);
        Map<String, Row> rows = table.read(Stream.concat(holdings.ids().stream(), awaited.stream())
                .distinct()
                .toList());
        for (Follower follower : polled) follower.see(rows.getOrDefault(follower.id, Row.NONE));
        var owed = new EnumMap<Answer, List<String>>(Answer.class);
        rows.forEach((id, row) -> holdings.see(id, row)
                .ifPresent(answer ->
                        owed.computeIfAbsent(answer, none -> new ArrayList<>()).add(id)));
        for (Answer answer : owed.keySet()) table.answer(answer, owed.get(answer));
        rows.entrySet().removeIf(entry -> !holdings.isKnockedFor(entry.getKey(), entry.getValue()));
        table.answerKnocks(List.copyOf(rows.keySet()));
    }

    private void checked(List<Follower> polled, Throwable error) {
        checks--;
        if (error == null) {
            failures = 0;
            return;
        }
        for (Follower follower : polled) follower.failed(error);
        String line = "The leases of " + options.name() + " cannot be checked, so this server may pass for dead";
        if (failures++ == QUICK_RETRIES) log.warn(line, error);
    }
}
