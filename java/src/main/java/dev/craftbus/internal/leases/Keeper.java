package dev.craftbus.internal.leases;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;

/** The leases of one name on one server: it starts their parts, admits acquisitions, and closes them all. */
public final class Keeper<V> {
    private static final int MAX_ACQUIRING = 10_000;
    private static final int MAX_KEY_BYTES = 255;
    /** For the threads to end, once all is saved. */
    private static final long RETURN_MS = 1000;

    private static final Pattern CAPITAL = Pattern.compile("[A-Z]");
    private static final Pattern BARE_UUID =
            Pattern.compile("\\A(\\p{XDigit}{8})(\\p{XDigit}{4})(\\p{XDigit}{4})(\\p{XDigit}{4})(\\p{XDigit}{12})\\z");

    private final Holdings<V> holdings = new Holdings<>();
    private final Set<Acquisition<V>> acquiring = new HashSet<>();
    private final AtomicBoolean isStopped = new AtomicBoolean();
    private final Workers workers;
    private final Questions questions;
    private final Runnable stopAnswering;
    private final Pool pool;
    private final Parts<V> parts;
    private final Watch watch;
    /** Guarded by {@link #acquiring}. */
    private boolean closing;

    public Keeper(Member member, LeaseOptions<V> options) {
        Log log = member.log();
        workers = member.workers(options.name());
        questions = new Questions(member, options.name(), holdings, workers);
        // It throws for a second set of leases with this name, which must then hold nothing open.
        stopAnswering = questions.answerNewcomers();
        pool = Pool.open(options.source(), log);
        var store = new Store(pool, workers, options, member.serverId());
        Lane game = HeldLease.laneOn(options.executor(), workers, log);
        parts = new Parts<>(options, holdings, store, workers, game, log);
        watch = new Watch(parts);
        workers.every(Watch.TICK_MS, watch::tick);
    }

    public CompletableFuture<Lease<V>> acquire(String key) {
        var acquisition = new Acquisition<>(parts, watch, questions, key, rowKeyOf(key));
        synchronized (acquiring) {
            if (closing) return CompletableFuture.failedFuture(closed());
            if (acquiring.size() >= MAX_ACQUIRING)
                return CompletableFuture.failedFuture(
                        new CraftbusException(Code.REFUSED, MAX_ACQUIRING + " leases are already being acquired"));
            acquiring.add(acquisition);
        }
        CompletableFuture<Lease<V>> given = acquisition.start();
        given.whenComplete((received, error) -> {
            synchronized (acquiring) {
                acquiring.remove(acquisition);
            }
        });
        return given;
    }

    public void close() {
        List<Acquisition<V>> acquisitions;
        synchronized (acquiring) {
            closing = true;
            acquisitions = List.copyOf(acquiring);
        }
        holdings.beginClosing();
        acquisitions.forEach(acquisition -> acquisition.abort(closed()));
        List<HeldLease<V>> leases = holdings.held();
        // The executor may be this very thread, so a snapshot that failed is taken again from here too.
        for (CompletableFuture<Void> woken; (woken = holdings.nextWaking()) != null; woken.join())
            for (HeldLease<V> lease : leases) Workers.uninterrupted(lease::finishHere);
        if (!isStopped.getAndSet(true)) Workers.uninterrupted(this::stop);
        for (HeldLease<V> lease : leases) if (lease.unsaved != null) throw lease.unsaved;
    }

    private void stop() {
        stopAnswering.run();
        Deadline returned = Deadline.in(RETURN_MS);
        pool.close(returned);
        workers.stop();
        workers.join(returned);
    }

    static CraftbusException closed() {
        return new CraftbusException(Code.CLOSED, "The leases are closed");
    }

    /** Two spellings that reach one row of the user's table must be one lease, so case and a UUID's dashes are ignored. */
    private static String rowKeyOf(String key) {
        if (key == null
                || key.isEmpty()
                || key.getBytes(UTF_8).length > MAX_KEY_BYTES
                || !UTF_8.newEncoder().canEncode(key))
            throw new IllegalArgumentException("A lease's key must be text of 1 to " + MAX_KEY_BYTES + " bytes");
        String lower = CAPITAL.matcher(key).replaceAll(letter -> letter.group().toLowerCase(Locale.ROOT));
        return BARE_UUID.matcher(lower).replaceFirst("$1-$2-$3-$4-$5");
    }
}
