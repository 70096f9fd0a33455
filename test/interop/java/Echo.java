import dev.craftbus.MessageBus;

/** A plugin that links by the craftbus.properties in its folder, and answers each message of the type "t". */
public class Echo {
    public static void main(String[] args) throws InterruptedException {
        MessageBus bus = MessageBus.configured("myplugin:sync").build();
        bus.subscribe("t", message -> bus.publish("t", bus.serverId() + " heard " + message.payload()));
        bus.register().join();
        System.out.println("linked");
        Thread.currentThread().join();
    }
}
