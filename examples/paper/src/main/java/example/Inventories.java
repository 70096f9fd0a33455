package example;

import dev.craftbus.Lease;
import dev.craftbus.Leases;
import dev.craftbus.MessageBus;
import java.util.concurrent.Executor;
import org.bukkit.entity.Player;
import org.bukkit.event.EventHandler;
import org.bukkit.event.inventory.InventoryCloseEvent;
import org.bukkit.plugin.java.JavaPlugin;

/** Lends a player their items for as long as this server holds their lease. */
final class Inventories extends Visits<byte[]> {
    private static final long SAVE_TICKS = 1200;

    Inventories(JavaPlugin plugin, MessageBus bus, Database database) {
        super(
                plugin,
                "items",
                Leases.<byte[]>builder(bus, database.pool(), "example-items")
                        .load(Database::readItems)
                        .save(Database::writeItems));
    }

    /** Paper closes an open container before the quit event, and would drop what is on the cursor. */
    @EventHandler
    public void onClose(InventoryCloseEvent event) {
        if (event.getReason() == InventoryCloseEvent.Reason.DISCONNECT)
            leave(event.getPlayer().getUniqueId());
    }

    @Override
    void enter(Player player) {
        // A crash may have left a copy in the player's file.
        Items.takeBack(player);
        super.enter(player);
    }

    @Override
    void play(Player player, Lease<byte[]> lease, Executor thread) {
        lease.source(thread, last -> {
            byte[] items = Items.areLent(player) ? Items.snapshot(player) : lease.value();
            if (last) Items.takeBack(player);
            return items;
        });
        if (!lease.held()) return;
        if (Items.lend(player, lease.value())) {
            // What they had gained here moves from their file to the database, and must never be in both.
            player.saveData();
            lease.save();
        }
        saveLater(player, lease);
    }

    @Override
    void ended(Player player, Lease.End end) {
        Items.takeBack(player);
        super.ended(player, end);
    }

    private void saveLater(Player player, Lease<byte[]> lease) {
        later(player, SAVE_TICKS, () -> {
            if (!lease.held()) return;
            lease.save();
            saveLater(player, lease);
        });
    }
}
