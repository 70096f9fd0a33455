package dev.craftbus.internal.players;

import dev.craftbus.PlayerDirectory.Player;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;

/** Who is where: for each player, the best of the claims to them. Reads take no lock, and writes one for each row. */
public final class Claims {
    /**
     * One server's word that it has a player.
     *
     * @param turn above that of every claim to them that the server knew of
     * @param since by {@link #now}. For another's claim it is the latest time that it can have been made
     */
    record Claim(Player player, long turn, double since) {}

    /** Every member ranks claims alike, whatever order they came in. */
    private static final Comparator<Claim> BY_RANK =
            Comparator.comparingLong(Claim::turn).reversed().thenComparing(claim -> claim.player.serverId());

    /** The lists in both are never empty, and are replaced instead of changed. */
    private final Map<String, List<Claim>> byId = new ConcurrentHashMap<>();

    private final Map<String, List<String>> idsByName = new ConcurrentHashMap<>();
    private final BiConsumer<Player, Player> changed;
    private volatile boolean closed;

    /** {@code changed} gets a player as they were and as they are, under the lock. One of the two may be null. */
    public Claims(BiConsumer<Player, Player> changed) {
        this.changed = changed;
    }

    /** Milliseconds, with the fraction that tells two joins apart. */
    static double now() {
        return System.nanoTime() / 1e6;
    }

    static String idOf(String uuid) {
        return uuid.toLowerCase(Locale.ROOT).replace("-", "");
    }

    public int size() {
        return byId.size();
    }

    Optional<Claim> best(String id) {
        return Optional.ofNullable(byId.get(id)).map(claims -> claims.get(0));
    }

    public Optional<Player> find(String uuidOrName) {
        List<Player> namesakes = idsByName.getOrDefault(uuidOrName.toLowerCase(Locale.ROOT), List.of()).stream()
                .flatMap(id -> best(id).map(Claim::player).stream())
                .toList();
        return best(idOf(uuidOrName))
                .map(Claim::player)
                .or(() -> namesakes.stream()
                        .filter(player -> player.name().equals(uuidOrName))
                        .findFirst())
                .or(() -> namesakes.stream().findFirst());
    }

    public List<Player> players() {
        return byId.values().stream().map(claims -> claims.get(0).player).toList();
    }

    /** Puts one claim in the place of another to the same player. Either may be null. */
    synchronized void replace(String id, Claim old, Claim next) {
        if (closed) return;
        Player before = best(id).map(Claim::player).orElse(null);
        var claims = new ArrayList<>(byId.getOrDefault(id, List.of()));
        claims.removeIf(claim -> claim == old);
        if (next != null) claims.add(next);
        claims.sort(BY_RANK);
        put(byId, id, claims);
        Player after = claims.isEmpty() ? null : claims.get(0).player;
        if (Objects.equals(before, after)) return;
        rename(id, nameOf(before), nameOf(after));
        changed.accept(before, after);
    }

    public boolean closed() {
        return closed;
    }

    /** It is empty from here on. False if it was closed already. */
    public synchronized boolean close() {
        if (closed) return false;
        closed = true;
        byId.clear();
        idsByName.clear();
        return true;
    }

    private void rename(String id, String from, String to) {
        if (Objects.equals(from, to)) return;
        if (from != null) {
            var ids = new ArrayList<>(idsByName.get(from));
            ids.remove(id);
            put(idsByName, from, ids);
        }
        if (to != null) {
            var ids = new ArrayList<>(idsByName.getOrDefault(to, List.of()));
            ids.add(id);
            put(idsByName, to, ids);
        }
    }

    private static String nameOf(Player player) {
        return player == null ? null : player.name().toLowerCase(Locale.ROOT);
    }

    private static <T> void put(Map<String, List<T>> map, String key, List<T> values) {
        if (values.isEmpty()) map.remove(key);
        else map.put(key, List.copyOf(values));
    }
}
