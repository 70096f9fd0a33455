package com.velocitypowered.api.command;

public interface CommandMeta {
    interface Builder {
        CommandMeta build();
    }
}
