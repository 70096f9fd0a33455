package dev.craftbus;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Listeners;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.players.Claims;
import dev.craftbus.internal.players.Exchange;
import dev.craftbus.internal.players.Movements;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * Who is online, and where. Each server adds its own players, and every directory knows them all.
 *
 * <p>It is safe from any thread, and no method waits. Listeners run where the bus's handlers run, while the bus is
 * registered. If those fall so far behind that the bus reports an {@linkplain Gap.Reason#OVERFLOW overflow}, listeners
 * miss events, and the directory itself stays exact. Each method that adds something returns its undo.
 */
public final class PlayerDirectory implements AutoCloseable {
    /**
     * A player who is online.
     *
     * @param uuid as their server gave it
     * @param name as their server gave it
     * @param serverId the server that they are on
     * @param data a short text from their server, such as "vanished". It is empty if there is none
     */
    public record Player(String uuid, String name, String serverId, String data) {
        /** With no data. */
        public Player(String uuid, String name, String serverId) {
            this(uuid, name, serverId, "");
        }

        /**
         * The {@code uuid}, whether or not it has dashes.
         *
         * @throws IllegalArgumentException if their server gave some other kind of id
         */
        public UUID uniqueId() {
            return UUID.fromString(uuid.replaceFirst("^(\\w{8})(\\w{4})(\\w{4})(\\w{4})(\\w{12})$", "$1-$2-$3-$4-$5"));
        }
    }

    /**
     * A switch of servers.
     *
     * @param player on their new server
     * @param from the server that they were on
     */
    public record Move(Player player, String from) {}

    private static final int MAX_LENGTH = 64;
    private static final int MAX_DATA_LENGTH = 256;

    private final Member member;
    private final Listeners<Player> join;
    private final Listeners<Move> move;
    private final Listeners<Player> leave;
    private final Listeners<Player> change;
    private final Claims claims;
    private final Exchange exchange;

    /** @throws IllegalArgumentException for a bus that does not track members */
    public PlayerDirectory(MessageBus bus) {
        member = bus.member();
        if (!member.isTracked())
            throw new IllegalArgumentException("A player directory needs a bus without track(false)");
        Log log = member.log();
        join = new Listeners<>("A listener for players who join", log);
        move = new Listeners<>("A listener for players who move", log);
        leave = new Listeners<>("A listener for players who leave", log);
        change = new Listeners<>("A listener for players whose data changes", log);
        Workers workers = member.workers("players");
        var movements = new Movements(
                workers,
                player -> emit(join, player),
                moved -> emit(move, moved),
                player -> emit(leave, player),
                player -> emit(change, player));
        claims = new Claims(movements::changed);
        exchange = new Exchange(member, claims, workers);
    }

    /** This server has the player, until the result is run. That does nothing once they have been added again. */
    public Runnable add(UUID uuid, String name) {
        return add(uuid.toString(), name);
    }

    public Runnable add(String uuid, String name) {
        return add(uuid, name, "");
    }

    /** The same, with their {@link Player#data}. */
    public Runnable add(UUID uuid, String name, String data) {
        return add(uuid.toString(), name, data);
    }

    public Runnable add(String uuid, String name, String data) {
        return exchange.add(
                new Player(requireText("uuid", uuid), requireText("name", name), member.serverId(), requireData(data)));
    }

    /** Changes the data of a player whom this server has added. False if it has not. */
    public boolean setData(UUID uuid, String data) {
        return setData(uuid.toString(), data);
    }

    public boolean setData(String uuid, String data) {
        return exchange.setData(requireText("uuid", uuid), requireData(data));
    }

    public Optional<Player> find(UUID player) {
        return find(player.toString());
    }

    /** By UUID, with or without dashes, or by name in any case. Of names that differ only in case, an exact one wins. */
    public Optional<Player> find(String player) {
        return claims.find(player);
    }

    /** Everyone who is online, in no order. */
    public List<Player> list() {
        return claims.players();
    }

    public int count() {
        return claims.size();
    }

    public Runnable onJoin(Consumer<Player> listener) {
        return listen(join, listener);
    }

    public Runnable onMove(Consumer<Move> listener) {
        return listen(move, listener);
    }

    /** It runs 3 s after the player has left {@link #list}. If they join another server by then, that is a move instead. */
    public Runnable onLeave(Consumer<Player> listener) {
        return listen(leave, listener);
    }

    /** It runs when a player's data has changed, and their server has not. */
    public Runnable onChange(Consumer<Player> listener) {
        return listen(change, listener);
    }

    public boolean send(UUID player, String type, String payload) {
        return send(player.toString(), type, payload);
    }

    /** To the subscribers on the player's server, which may be this one. False if they are offline. */
    public boolean send(String player, String type, String payload) {
        Optional<Player> found = find(player);
        return found.isPresent() && member.send(found.get().serverId(), type, payload);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<String> request(UUID player, String type, String payload) {
        return request(player.toString(), type, payload);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<String> request(String player, String type, String payload) {
        return request(player, type, payload, Member.TIMEOUT);
    }

    public CompletableFuture<String> request(UUID player, String type, String payload, Duration timeout) {
        return request(player.toString(), type, payload, timeout);
    }

    /** Asks the player's server, which may be this one. Fails with {@code NOT_ONLINE} if they are offline. */
    public CompletableFuture<String> request(String player, String type, String payload, Duration timeout) {
        Optional<Player> found = find(player);
        if (found.isPresent()) return member.request(found.get().serverId(), type, payload, timeout);
        return CompletableFuture.failedFuture(
                new CraftbusException(Code.NOT_ONLINE, Log.clip(player, MAX_LENGTH) + " is not online"));
    }

    /** Removes this server's players, and forgets the rest. Call it before {@link MessageBus#unregister}. */
    @Override
    public void close() {
        if (claims.close()) exchange.close();
    }

    private <T> Runnable listen(Listeners<T> listeners, Consumer<T> listener) {
        Objects.requireNonNull(listener, "listener");
        return listeners.add(event -> {
            if (!claims.closed()) listener.accept(event);
        });
    }

    private <T> void emit(Listeners<T> listeners, T event) {
        if (!listeners.isEmpty()) member.emit(listeners, event);
    }

    private static String requireData(String data) {
        if (data != null && data.length() <= MAX_DATA_LENGTH) return data;
        throw new IllegalArgumentException("A player's data must have 0 to " + MAX_DATA_LENGTH + " characters");
    }

    private static String requireText(String field, String text) {
        if (text != null && !text.isEmpty() && text.length() <= MAX_LENGTH) return text;
        throw new IllegalArgumentException("A player's " + field + " must have 1 to " + MAX_LENGTH + " characters");
    }
}
