import dev.craftbus.*;
import java.sql.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.Collectors;
import net.minestom.server.MinecraftServer;
import net.minestom.server.command.builder.Command;
import net.minestom.server.command.builder.arguments.ArgumentType;
import net.minestom.server.entity.Player;
import net.minestom.server.event.player.*;
import net.minestom.server.instance.block.Block;
import net.minestom.server.item.*;
import org.sqlite.SQLiteDataSource;

/** A Minestom server whose players' items are leased. Its arguments are a port, a relay, a token, an id and a JDBC URL. */
public class ItemServer {
    static final Map<Player, CompletableFuture<Lease<String>>> VISITS = new ConcurrentHashMap<>();
    static final Set<Player> PLAYING = ConcurrentHashMap.newKeySet();

    public static void main(String[] args) throws SQLException {
        var server = MinecraftServer.init();
        Executor game = MinecraftServer.getSchedulerManager();
        var bus = new MessageBus(RelayLink.to(args[1], args[2]), "myplugin:sync", args[3]);
        var database = new SQLiteDataSource();
        database.setUrl(args[4]);
        try (var connection = database.getConnection()) {
            connection.createStatement().execute("CREATE TABLE IF NOT EXISTS items (uuid PRIMARY KEY, items)");
        }
        Leases<String> leases = Leases.<String>builder(bus, database, "items")
                .load(ItemServer::load)
                .save(ItemServer::save)
                .executor(game)
                .takeOverAfter(Duration.ofMinutes(10))
                .build();
        bus.register().join();

        var world = MinecraftServer.getInstanceManager().createInstanceContainer();
        world.setGenerator(unit -> unit.modifier().fillHeight(-8, 0, Block.STONE));
        var events = MinecraftServer.getGlobalEventHandler();
        events.addListener(AsyncPlayerConfigurationEvent.class, event -> event.setSpawningInstance(world));
        events.addListener(PlayerSpawnEvent.class, event -> {
            Player player = event.getPlayer();
            VISITS.put(player, leases.acquire(player.getUuid().toString()));
            VISITS.get(player).thenAcceptAsync(lease -> play(player, lease), game);
        });
        events.addListener(PlayerDisconnectEvent.class, event -> {
            var visit = VISITS.remove(event.getPlayer());
            visit.cancel(false);
            visit.thenCompose(Lease::release).thenRun(() -> System.out.println("quit"));
        });
        var take = new Command("take");
        var item = ArgumentType.Word("item");
        take.addSyntax((sender, context) -> take((Player) sender, context.get(item)), item);
        MinecraftServer.getCommandManager().register(take);
        server.start("127.0.0.1", Integer.parseInt(args[0]));
        System.out.println("listening");
    }

    static void play(Player player, Lease<String> lease) {
        if (!lease.held()) return;
        for (String name : lease.value().split(" ")) if (!name.isEmpty()) give(player, name);
        PLAYING.add(player);
        lease.source(last -> {
            if (last) PLAYING.remove(player);
            return Arrays.stream(player.getInventory().getItemStacks())
                    .filter(stack -> !stack.isAir())
                    .map(stack -> stack.material().name())
                    .collect(Collectors.joining(" "));
        });
        lease.ended().thenAccept(end -> System.out.println("ended " + end.reason()));
        player.sendMessage("ready");
    }

    static void take(Player player, String name) {
        if (PLAYING.contains(player)) give(player, name);
        player.sendMessage((PLAYING.contains(player) ? "took " : "too frozen for ") + name);
    }

    static void give(Player player, String name) {
        player.getInventory().addItemStack(ItemStack.of(Material.fromKey(name)));
    }

    static String load(Connection transaction, String uuid) throws SQLException {
        try (var select = transaction.prepareStatement("SELECT items FROM items WHERE uuid = ?")) {
            select.setString(1, uuid);
            var rows = select.executeQuery();
            return rows.next() ? rows.getString(1) : "";
        }
    }

    static void save(Connection transaction, String uuid, String items) throws SQLException {
        try (var replace = transaction.prepareStatement("REPLACE INTO items VALUES (?, ?)")) {
            replace.setString(1, uuid);
            replace.setString(2, items);
            replace.executeUpdate();
        }
    }
}
