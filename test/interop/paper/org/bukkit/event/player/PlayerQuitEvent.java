package org.bukkit.event.player;

import org.bukkit.entity.Player;

public record PlayerQuitEvent(Player getPlayer) {}
