package example;

import dev.craftbus.Lease;
import dev.craftbus.Leases;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.logging.Level;
import net.kyori.adventure.text.Component;
import org.bukkit.entity.Player;
import org.bukkit.event.EventHandler;
import org.bukkit.event.Listener;
import org.bukkit.event.player.PlayerJoinEvent;
import org.bukkit.event.player.PlayerQuitEvent;
import org.bukkit.plugin.java.JavaPlugin;

/**
 * Holds a lease for each player from their join to their quit. Each step runs on the player's own thread. The class is public
 * so that Paper finds the event handlers that its subclasses inherit.
 */
public abstract class Visits<V> implements Listener, AutoCloseable {
    /** A player who is still here this long after a hand-over has failed to switch servers. */
    private static final long SWITCH_TICKS = 100;

    private final Map<UUID, CompletableFuture<Lease<V>>> visits = new ConcurrentHashMap<>();
    private final JavaPlugin plugin;
    private final String what;
    private final Leases<V> leases;

    /** {@code what} is the data's name for a player, such as "items". */
    Visits(JavaPlugin plugin, String what, Leases.Builder<V> builder) {
        this.plugin = plugin;
        this.what = what;
        leases = builder.executor(
                        task -> plugin.getServer().getGlobalRegionScheduler().execute(plugin, task))
                .build();
    }

    /** The player's lease has loaded. {@code thread} is their own. */
    abstract void play(Player player, Lease<V> lease, Executor thread);

    @EventHandler
    public void onJoin(PlayerJoinEvent event) {
        enter(event.getPlayer());
    }

    @EventHandler
    public void onQuit(PlayerQuitEvent event) {
        leave(event.getPlayer().getUniqueId());
    }

    void enter(Player player) {
        Executor thread = task -> later(player, 1, task);
        var visit = leases.acquire(player.getUniqueId().toString());
        visits.put(player.getUniqueId(), visit);
        visit.thenAcceptAsync(
                        lease -> {
                            play(player, lease, thread);
                            lease.ended().thenAcceptAsync(end -> ended(player, end), thread);
                        },
                        thread)
                .exceptionallyAsync(error -> refuse(player, error), thread);
    }

    void leave(UUID player) {
        var visit = visits.remove(player);
        if (visit != null && !visit.cancel(false)) visit.thenAccept(Lease::release);
    }

    void ended(Player player, Lease.End end) {
        if (end.reason() == Lease.Reason.LOST) player.kick(Component.text("Another server has your " + what));
        else later(player, SWITCH_TICKS, () -> enter(player));
    }

    /** A player's scheduler drops its tasks when they quit. */
    void later(Player player, long ticks, Runnable task) {
        player.getScheduler().execute(plugin, task, null, ticks);
    }

    /** Paper disables plugins before it kicks the players, so this takes their last snapshots. */
    @Override
    public void close() {
        leases.close();
    }

    private Void refuse(Player player, Throwable error) {
        plugin.getLogger().log(Level.WARNING, "Could not load the " + what + " of " + player.getName(), error);
        player.kick(Component.text("Your " + what + " could not be loaded"));
        return null;
    }
}
