package dev.craftbus.plugin;

import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelFutureListener;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.WriteBufferWaterMark;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;

/** One direction between a caller and the relay. It stops reading while the other side has not taken what was read. */
final class Splice extends ChannelInboundHandlerAdapter {
    private static final WriteBufferWaterMark UNWRITTEN = new WriteBufferWaterMark(32 << 10, 64 << 10);

    private final Channel caller;
    private final SlowCallers slowCallers;
    private Channel peer;

    private Splice(Channel caller, SlowCallers slowCallers) {
        this.caller = caller;
        this.slowCallers = slowCallers;
    }

    /** Takes the connection from the proxy. Both sockets are on one event loop. {@code relay} is null while it is down. */
    static void open(Channel caller, String address, InetSocketAddress relay, SlowCallers slowCallers) {
        while (caller.pipeline().last() != null) caller.pipeline().removeLast();
        if (relay == null) {
            caller.close();
            return;
        }
        var fromRelay = new Splice(caller, slowCallers);
        fromRelay.peer = caller;
        ChannelFuture connected = new Bootstrap()
                .group(caller.eventLoop())
                .channel(caller.getClass())
                .option(ChannelOption.TCP_NODELAY, true)
                .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, 5000)
                .option(ChannelOption.WRITE_BUFFER_WATER_MARK, UNWRITTEN)
                .handler(fromRelay)
                .connect(relay)
                .addListener((ChannelFuture result) -> {
                    if (result.isSuccess()) result.channel().flush();
                    else caller.close();
                });
        if (connected.isDone() && !connected.isSuccess()) return;
        var fromCaller = new Splice(caller, slowCallers);
        fromCaller.peer = connected.channel();
        caller.config().setWriteBufferWaterMark(UNWRITTEN).setOption(ChannelOption.TCP_NODELAY, true);
        caller.pipeline().addLast(fromCaller);
        // Version 1 of the PROXY protocol. The relay reads only the source address.
        String header = "PROXY TCP" + (address.contains(":") ? 6 : 4) + " " + address + " " + address + " 0 0\r\n";
        fromCaller.peer.write(Unpooled.copiedBuffer(header, StandardCharsets.US_ASCII));
    }

    @Override
    public void channelRead(ChannelHandlerContext context, Object bytes) {
        peer.write(bytes, peer.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
        if (peer.isActive()) peer.flush();
    }

    @Override
    public void channelWritabilityChanged(ChannelHandlerContext context) {
        boolean isWritable = context.channel().isWritable();
        peer.config().setAutoRead(isWritable);
        if (context.channel() != caller || !peer.isActive()) return;
        if (isWritable) slowCallers.remove(caller);
        else slowCallers.add(caller);
    }

    @Override
    public void channelInactive(ChannelHandlerContext context) {
        if (context.channel() == caller) slowCallers.remove(caller);
        else if (caller.isActive()) slowCallers.add(caller);
        // A relay that waits for its own writes to be read would not read the caller's last bytes.
        peer.config().setAutoRead(true);
        peer.writeAndFlush(Unpooled.EMPTY_BUFFER).addListener(ChannelFutureListener.CLOSE);
    }

    /** A reset is how many connections end, and the relay's log has whatever matters. */
    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable error) {
        context.close();
    }
}
