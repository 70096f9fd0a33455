package dev.craftbus.plugin;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.haproxy.HAProxyMessage;
import io.netty.handler.codec.haproxy.HAProxyMessageDecoder;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.List;
import java.util.Scanner;

/**
 * A proxy on real Netty that passes each player to one backend. Its arguments are its folder, its port, the backend's
 * port, and any of:
 * "before" to sort connections as on BungeeCord, "header" for the PROXY protocol, and "old" for a port that cannot be shared.
 * With "stand-in", links go to the backend's port in place of the relay's, and callers' sockets have small buffers.
 */
public final class TestProxy {
    private static SharedPort shared;

    private TestProxy() {}

    public static void main(String[] arguments) throws InterruptedException {
        List<String> words = List.of(arguments);
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1]));
        Log log = (level, line) -> System.out.println(level + " " + line);
        Supervisor supervisor = InProxy.start(Path.of(arguments[0]), log, port -> {
            if (words.contains("old")) throw new NoSuchFieldException("cm");
            var standIn = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[2]));
            shared = words.contains("stand-in") ? new SharedPort(() -> standIn) : port;
            return address;
        });
        new ServerBootstrap()
                .group(new MultiThreadIoEventLoopGroup(2, NioIoHandler.newFactory()))
                .channel(NioServerSocketChannel.class)
                .childHandler(new ChannelInitializer<>() {
                    @Override
                    protected void initChannel(Channel connection) {
                        if (words.contains("stand-in")) connection.config().setOption(ChannelOption.SO_SNDBUF, 4096);
                        if (words.contains("before")) {
                            shared.sortBeforeSetUp(connection, player -> setUp(player, words));
                            return;
                        }
                        setUp(connection, words);
                        if (shared != null) shared.sortAfterSetUp(connection);
                    }
                })
                .bind(address)
                .sync();
        System.out.println("proxy ready");
        for (var console = new Scanner(System.in); console.hasNextLine(); ) {
            String line = console.nextLine();
            if (line.equals("end")) {
                supervisor.stop();
                System.exit(0);
            }
            supervisor.command(line);
        }
    }

    private static void setUp(Channel connection, List<String> words) {
        System.out.println("set up a connection");
        connection.pipeline().addLast(new Player(Integer.parseInt(words.get(2))));
        if (words.contains("header")) connection.pipeline().addFirst(new HAProxyMessageDecoder());
    }

    private static final class Player extends ChannelInboundHandlerAdapter {
        private final int backendPort;
        private String source = "its socket";
        private int activations;
        private ChannelFuture backend;

        Player(int backendPort) {
            this.backendPort = backendPort;
        }

        @Override
        public void channelActive(ChannelHandlerContext context) {
            activations++;
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            if (message instanceof HAProxyMessage header) {
                source = header.sourceAddress();
                header.release();
                return;
            }
            if (backend == null) backend = connect(context.channel());
            backend.addListener(connected -> backend.channel().writeAndFlush(message));
        }

        @Override
        public void channelInactive(ChannelHandlerContext context) {
            if (backend != null) backend.channel().close();
        }

        private ChannelFuture connect(Channel player) {
            long ours = player.pipeline().names().stream()
                    .filter(name -> name.matches("Sniffer.*|Splice.*"))
                    .count();
            System.out.printf("player from %s, active %d times, with %d of our handlers%n", source, activations, ours);
            return new Bootstrap()
                    .group(player.eventLoop())
                    .channel(NioSocketChannel.class)
                    .handler(new ChannelInboundHandlerAdapter() {
                        @Override
                        public void channelRead(ChannelHandlerContext context, Object bytes) {
                            player.writeAndFlush(bytes);
                        }
                    })
                    .connect("127.0.0.1", backendPort);
        }
    }
}
