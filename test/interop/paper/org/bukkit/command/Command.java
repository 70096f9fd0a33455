package org.bukkit.command;

public record Command(String getName) {}
