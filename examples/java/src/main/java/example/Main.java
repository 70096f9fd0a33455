package example;

import dev.craftbus.MessageBus;
import java.sql.SQLException;
import java.util.UUID;
import net.minestom.server.MinecraftServer;
import net.minestom.server.command.CommandSender;
import net.minestom.server.command.ConsoleSender;
import net.minestom.server.command.builder.Command;
import net.minestom.server.command.builder.arguments.ArgumentType;
import net.minestom.server.entity.Player;
import net.minestom.server.event.player.AsyncPlayerConfigurationEvent;
import net.minestom.server.event.player.PlayerDisconnectEvent;
import net.minestom.server.event.player.PlayerSpawnEvent;
import net.minestom.server.instance.LightingChunk;
import net.minestom.server.instance.block.Block;

/** A Minestom server on the link. Players type {@code /hat crown}, and the console {@code hat crown <uuid>}. */
public final class Main {
    private Main() {}

    public static void main(String[] args) throws SQLException {
        var bus = MessageBus.configured("myplugin:sync").build();
        var server = MinecraftServer.init();
        var hats = new Hats(bus, new Database(setting("JDBC_URL", "jdbc:sqlite:hats.db")));

        var players = MinecraftServer.getConnectionManager();
        bus.respond("online", _ -> String.valueOf(players.getOnlinePlayerCount()));
        bus.subscribe("selection-changed", message -> IO.println(message.origin() + " changed " + message.payload()));
        bus.onReady(() -> IO.println("Linked as " + bus.serverId()));
        bus.register();
        MinecraftServer.getSchedulerManager().buildShutdownTask(() -> {
            hats.close();
            bus.unregister();
        });

        var world = MinecraftServer.getInstanceManager().createInstanceContainer();
        world.setChunkSupplier(LightingChunk::new);
        world.setGenerator(unit -> unit.modifier().fillHeight(-4, 0, Block.GRASS_BLOCK));
        var events = MinecraftServer.getGlobalEventHandler();
        events.addListener(AsyncPlayerConfigurationEvent.class, event -> event.setSpawningInstance(world));
        events.addListener(PlayerSpawnEvent.class, event -> {
            if (event.isFirstSpawn()) hats.join(event.getPlayer());
        });
        events.addListener(PlayerDisconnectEvent.class, event -> hats.quit(event.getPlayer()));
        var commands = MinecraftServer.getCommandManager();
        commands.register(hatCommand(hats));

        int port = Integer.parseInt(setting("PORT", "25565"));
        server.start("127.0.0.1", port);
        IO.println("Listening on 127.0.0.1:" + port);
        for (String line; (line = IO.readln()) != null; ) commands.execute(commands.getConsoleSender(), line);
    }

    private static Command hatCommand(Hats hats) {
        var hat = ArgumentType.Word("hat").from(Hats.ITEMS.keySet().toArray(String[]::new));
        var owner = ArgumentType.UUID("player");
        var command = new Command("hat");
        command.setDefaultExecutor((sender, _) -> tell(sender, "Pick one of " + Hats.ITEMS.keySet()));
        // A condition here would also guard the longer syntax, which starts with the same argument.
        command.addSyntax(
                (sender, given) -> {
                    if (sender instanceof Player player) pick(hats, sender, player.getUuid(), given.get(hat));
                    else tell(sender, "Add a player's UUID");
                },
                hat);
        command.addConditionalSyntax(
                (sender, _) -> sender instanceof ConsoleSender,
                (sender, given) -> pick(hats, sender, given.get(owner), given.get(hat)),
                hat,
                owner);
        return command;
    }

    private static void pick(Hats hats, CommandSender sender, UUID player, String hat) {
        hats.pick(player, hat).whenComplete((_, failure) -> {
            if (failure != null) MinecraftServer.getExceptionManager().handleException(failure);
            tell(sender, failure == null ? "Saved" : "That could not be saved");
        });
    }

    private static void tell(CommandSender sender, String text) {
        if (sender instanceof Player) sender.sendMessage(text);
        else IO.println(text);
    }

    private static String setting(String name, String otherwise) {
        return System.getenv().getOrDefault(name, otherwise);
    }
}
