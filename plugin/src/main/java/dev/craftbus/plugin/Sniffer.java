package dev.craftbus.plugin;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.codec.haproxy.HAProxyMessage;
import java.net.InetSocketAddress;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;

/**
 * Reads a connection's first two bytes, and then leaves its pipeline. TLS starts 16 03. A Minecraft handshake of 22 bytes
 * also starts 16, but goes on with 00.
 */
final class Sniffer extends ChannelInboundHandlerAdapter {
    /** A connection that is silent for this long goes to the proxy, which has its own rules for it. */
    private static final int SILENCE_SECONDS = 5;

    private final BiConsumer<Channel, String> onTls;
    private final BiConsumer<ChannelHandlerContext, ByteBuf> onOther;
    private ByteBuf held;
    private String address;
    private Future<?> deadline;

    /**
     * @param onTls is given the caller's address. The bytes that were read then go through the pipeline again
     * @param onOther must pass on the bytes that were read, which are null if there were none
     */
    Sniffer(BiConsumer<Channel, String> onTls, BiConsumer<ChannelHandlerContext, ByteBuf> onOther) {
        this.onTls = onTls;
        this.onOther = onOther;
    }

    @Override
    public void handlerAdded(ChannelHandlerContext context) {
        if (context.channel().remoteAddress() instanceof InetSocketAddress remote)
            address = remote.getAddress().getHostAddress().replaceFirst("%.*", "");
        deadline = context.executor()
                .schedule(() -> onOther.accept(context, leave(context)), SILENCE_SECONDS, TimeUnit.SECONDS);
    }

    @Override
    public void channelRead(ChannelHandlerContext context, Object message) {
        if (!(message instanceof ByteBuf bytes)) {
            if (message instanceof HAProxyMessage header && header.sourceAddress() != null)
                address = header.sourceAddress();
            context.fireChannelRead(message);
            return;
        }
        held = held == null ? bytes : Unpooled.wrappedBuffer(held, bytes);
        if (!held.isReadable()) return;
        boolean mayBeTls = held.getByte(held.readerIndex()) == 0x16;
        if (mayBeTls && held.readableBytes() < 2) return;
        if (mayBeTls && held.getByte(held.readerIndex() + 1) == 0x03) {
            ByteBuf first = leave(context);
            onTls.accept(context.channel(), address);
            context.pipeline().fireChannelRead(first);
        } else onOther.accept(context, leave(context));
    }

    @Override
    public void handlerRemoved(ChannelHandlerContext context) {
        deadline.cancel(false);
        if (held != null) held.release();
        held = null;
    }

    private ByteBuf leave(ChannelHandlerContext context) {
        ByteBuf first = held;
        held = null;
        context.pipeline().remove(this);
        return first;
    }
}
