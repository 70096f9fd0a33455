import java.io.*;
import net.minestom.server.MinecraftServer;
import net.minestom.server.event.player.*;
import net.minestom.server.instance.block.Block;

/** A Minestom server on the bus. It prints what it hears, and publishes each line of its input through its first player. */
public class Backend {
    static final String CHANNEL = "myplugin:sync";

    public static void main(String[] args) throws IOException {
        var server = MinecraftServer.init();
        var world = MinecraftServer.getInstanceManager().createInstanceContainer();
        world.setGenerator(unit -> unit.modifier().fillHeight(-8, 0, Block.STONE));
        var events = MinecraftServer.getGlobalEventHandler();
        events.addListener(AsyncPlayerConfigurationEvent.class, event -> event.setSpawningInstance(world));
        events.addListener(PlayerSpawnEvent.class, event -> System.out.println("spawned"));
        events.addListener(PlayerPluginMessageEvent.class, event -> {
            if (event.getIdentifier().equals("minecraft:register"))
                System.out.println("registered " + event.getMessageString());
            if (event.getIdentifier().equals(CHANNEL)) print(event.getMessage());
        });
        server.start("127.0.0.1", Integer.parseInt(args[0]));
        System.out.println("listening");

        var input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String payload; (payload = input.readLine()) != null; ) {
            var bytes = new ByteArrayOutputStream();
            for (String field : new String[] {"t", "minestom", payload}) new DataOutputStream(bytes).writeUTF(field);
            MinecraftServer.getConnectionManager()
                    .getOnlinePlayers()
                    .iterator()
                    .next()
                    .sendPluginMessage(CHANNEL, bytes.toByteArray());
        }
    }

    static void print(byte[] data) {
        try {
            var in = new DataInputStream(new ByteArrayInputStream(data));
            System.out.println("heard " + in.readUTF() + " from " + in.readUTF() + ": " + in.readUTF());
        } catch (IOException malformed) {
            System.out.println("malformed");
        }
    }
}
