name: craftbus
main: dev.craftbus.plugin.BungeePlugin
version: ${project.version}
author: the craftbus project
description: ${project.description}
# These may wrap the handling of new connections too. When craftbus wraps them, the proxy's throttle does not count links.
softDepends: [ViaVersion, ViaBungee, packetevents, floodgate, Geyser-BungeeCord, Protocolize, Sonar, TCPShield]
