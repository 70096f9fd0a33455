package org.bukkit.inventory;

public final class CraftingInventory extends Inventory {
    public CraftingInventory(Runnable touch) {
        super(4, touch);
    }

    public ItemStack[] getMatrix() {
        return getContents();
    }
}
