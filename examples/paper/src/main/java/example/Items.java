package example;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.bukkit.NamespacedKey;
import org.bukkit.entity.Player;
import org.bukkit.inventory.CraftingInventory;
import org.bukkit.inventory.ItemStack;
import org.bukkit.persistence.PersistentDataType;

/**
 * Moves items between the database's bytes and a player, on that player's thread.
 *
 * <p>While a player carries the database's items, they bear a mark, which Paper saves in one file with the inventory. So
 * the items in a marked file are a copy, and those in any other were gained on this server and exist nowhere else.
 */
final class Items {
    private static final NamespacedKey LENT = new NamespacedKey("example", "lent");
    /** Storage, armour and the off hand. What is saved after these has no place of its own. */
    private static final int SLOTS = 41;

    private Items() {}

    static boolean areLent(Player player) {
        return player.getPersistentDataContainer().has(LENT);
    }

    /**
     * Gives the player the saved items, and keeps those that they have gained here. True if there were any of those.
     * Items from a newer Minecraft make it throw, before it has changed anything.
     */
    static boolean lend(Player player, byte[] bytes) {
        List<ItemStack> gained = carriedBy(player);
        List<ItemStack> saved = bytes == null ? List.of() : List.of(ItemStack.deserializeItemsFromBytes(bytes));
        clear(player);
        place(player, saved);
        place(player, gained);
        player.getPersistentDataContainer().set(LENT, PersistentDataType.BOOLEAN, true);
        return gained.stream().anyMatch(item -> !item.isEmpty());
    }

    static byte[] snapshot(Player player) {
        return ItemStack.serializeItemsAsBytes(carriedBy(player));
    }

    /** A player who has nothing can copy nothing, by whatever event or command. */
    static void takeBack(Player player) {
        if (!areLent(player)) return;
        clear(player);
        player.getPersistentDataContainer().remove(LENT);
    }

    /** Copies of the inventory's slots, and then of the cursor and the crafting grid. */
    private static List<ItemStack> carriedBy(Player player) {
        var items = new ArrayList<>(Arrays.asList(player.getInventory().getContents()));
        items.add(player.getItemOnCursor());
        if (player.getOpenInventory().getTopInventory() instanceof CraftingInventory grid)
            items.addAll(Arrays.asList(grid.getMatrix()));
        items.replaceAll(item -> item == null ? ItemStack.empty() : item.clone());
        return items;
    }

    private static void clear(Player player) {
        player.getInventory().clear();
        player.setItemOnCursor(null);
        if (player.getOpenInventory().getTopInventory() instanceof CraftingInventory grid) grid.clear();
    }

    /** Each item goes into its own slot if that is free, or else into any slot, or else onto the ground. */
    private static void place(Player player, List<ItemStack> items) {
        var inventory = player.getInventory();
        var homeless = new ArrayList<ItemStack>();
        for (int slot = 0; slot < items.size(); slot++) {
            ItemStack item = items.get(slot);
            if (item.isEmpty()) continue;
            if (slot < SLOTS && inventory.getItem(slot) == null) inventory.setItem(slot, item);
            else homeless.add(item);
        }
        for (ItemStack item : homeless) inventory.addItem(item).values().forEach(player::dropItem);
    }
}
