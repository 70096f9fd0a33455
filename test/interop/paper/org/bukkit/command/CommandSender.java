package org.bukkit.command;

import net.kyori.adventure.text.Component;

public interface CommandSender {
    String getName();

    void sendMessage(Component message);
}
