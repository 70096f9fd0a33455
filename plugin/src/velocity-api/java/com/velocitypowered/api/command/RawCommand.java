package com.velocitypowered.api.command;

public interface RawCommand extends InvocableCommand<RawCommand.Invocation> {
    interface Invocation extends CommandInvocation<String> {}
}
