package com.velocitypowered.api.proxy;

import com.velocitypowered.api.command.CommandManager;
import java.net.InetSocketAddress;

public interface ProxyServer {
    CommandManager getCommandManager();

    InetSocketAddress getBoundAddress();
}
