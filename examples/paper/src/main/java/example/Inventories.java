package example;

import dev.craftbus.Lease;
import dev.craftbus.Leases;
import dev.craftbus.MessageBus;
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
import org.bukkit.event.inventory.InventoryCloseEvent;
import org.bukkit.event.player.PlayerJoinEvent;
import org.bukkit.event.player.PlayerQuitEvent;
import org.bukkit.plugin.java.JavaPlugin;

/** Lends a player their items for as long as this server holds their lease. Each step runs on the player's own thread. */
final class Inventories implements Listener, AutoCloseable {
    private static final long SAVE_TICKS = 1200;
    /** A player who is still here this long after a hand-over has failed to switch servers. */
    private static final long SWITCH_TICKS = 100;

    private final Map<UUID, CompletableFuture<Lease<byte[]>>> visits = new ConcurrentHashMap<>();
    private final JavaPlugin plugin;
    private final Leases<byte[]> leases;

    Inventories(JavaPlugin plugin, MessageBus bus, Database database) {
        this.plugin = plugin;
        leases = Leases.<byte[]>builder(bus, database.pool(), "example-items")
                .load(Database::readItems)
                .save(Database::writeItems)
                .executor(task -> plugin.getServer().getGlobalRegionScheduler().execute(plugin, task))
                .build();
    }

    @EventHandler
    public void onJoin(PlayerJoinEvent event) {
        enter(event.getPlayer());
    }

    /** Paper closes an open container before the quit event, and would drop what is on the cursor. */
    @EventHandler
    public void onClose(InventoryCloseEvent event) {
        if (event.getReason() == InventoryCloseEvent.Reason.DISCONNECT)
            leave(event.getPlayer().getUniqueId());
    }

    @EventHandler
    public void onQuit(PlayerQuitEvent event) {
        leave(event.getPlayer().getUniqueId());
    }

    void enter(Player player) {
        // A crash may have left a copy in the player's file.
        Items.takeBack(player);
        Executor thread = task -> player.getScheduler().execute(plugin, task, null, 1);
        var visit = leases.acquire(player.getUniqueId().toString());
        visits.put(player.getUniqueId(), visit);
        visit.thenAcceptAsync(lease -> play(player, lease, thread), thread)
                .exceptionallyAsync(error -> refuse(player, error), thread);
    }

    /** Paper disables plugins before it kicks the players, so this takes their last snapshots. */
    @Override
    public void close() {
        leases.close();
    }

    private void play(Player player, Lease<byte[]> lease, Executor thread) {
        lease.source(thread, last -> {
            byte[] items = Items.areLent(player) ? Items.snapshot(player) : lease.value();
            if (last) Items.takeBack(player);
            return items;
        });
        lease.ended().thenAcceptAsync(end -> ended(player, end), thread);
        if (!lease.held()) return;
        if (Items.lend(player, lease.value())) {
            // What they had gained here moves from their file to the database, and must never be in both.
            player.saveData();
            lease.save();
        }
        saveLater(player, lease);
    }

    private void saveLater(Player player, Lease<byte[]> lease) {
        later(player, SAVE_TICKS, () -> {
            if (!lease.held()) return;
            lease.save();
            saveLater(player, lease);
        });
    }

    private void ended(Player player, Lease.End end) {
        Items.takeBack(player);
        if (end.reason() == Lease.Reason.LOST) player.kick(Component.text("Another server has your items"));
        else later(player, SWITCH_TICKS, () -> enter(player));
    }

    private Void refuse(Player player, Throwable error) {
        plugin.getLogger().log(Level.WARNING, "Could not load the items of " + player.getName(), error);
        player.kick(Component.text("Your items could not be loaded"));
        return null;
    }

    private void leave(UUID player) {
        var visit = visits.remove(player);
        if (visit != null && !visit.cancel(false)) visit.thenAccept(Lease::release);
    }

    /** A player's scheduler drops its tasks when they quit. */
    private void later(Player player, long ticks, Runnable task) {
        player.getScheduler().execute(plugin, task, null, ticks);
    }
}
