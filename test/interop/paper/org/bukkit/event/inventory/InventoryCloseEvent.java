package org.bukkit.event.inventory;

import org.bukkit.entity.Player;

public record InventoryCloseEvent(Player getPlayer, Reason getReason) {
    public enum Reason {
        PLAYER,
        DISCONNECT
    }
}
