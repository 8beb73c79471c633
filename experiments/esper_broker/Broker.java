// SPDX-License-Identifier: Apache-2.0

import com.espertech.esper.common.client.EventSender;
import com.espertech.esper.common.client.configuration.Configuration;
import com.espertech.esper.compiler.client.CompilerArguments;
import com.espertech.esper.compiler.client.EPCompilerProvider;
import com.espertech.esper.runtime.client.EPRuntime;
import com.espertech.esper.runtime.client.EPRuntimeProvider;
import com.espertech.esper.runtime.client.EPStatement;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Runs Esper on native events from a UDP socket, and sends on what its last statement selects.
 *
 * <p>The arguments are the address to listen on, the consumer's, their port, and the statements.
 * For each line on standard input it prints how many events it has processed.
 */
public class Broker {
    private static final AtomicLong processed = new AtomicLong();

    /** Takes a filter's one column, or a window's three. */
    public static class Consumer {
        private final DatagramChannel channel;

        Consumer(InetSocketAddress address) throws IOException {
            channel = DatagramChannel.open(StandardProtocolFamily.INET).connect(address);
        }

        public void update(byte[] payload) throws IOException {
            channel.write(ByteBuffer.wrap(payload));
        }

        public void update(String sensor, Double mean, Long end) throws IOException {
            String json =
                "{\"sensor\":\"" + sensor + "\",\"mean\":" + mean + ",\"window_end\":" + end + "e-3}";
            update(json.getBytes(StandardCharsets.UTF_8));
        }
    }

    public static void main(String[] args) throws Exception {
        Configuration settings = new Configuration();
        settings.getCommon().addEventType(
            "TEMP",
            new String[] {"celsius", "sensor", "payload"},
            new Object[] {double.class, String.class, byte[].class});
        settings.getCompiler().getByteCode().setAllowSubscriber(true);
        settings.getRuntime().getThreading().setInternalTimerMsecResolution(10);
        settings.getRuntime().getThreading().setListenerDispatchPreserveOrder(false);

        EPRuntime runtime = EPRuntimeProvider.getDefaultRuntime(settings);
        EPStatement[] statements = runtime.getDeploymentService()
            .deploy(EPCompilerProvider.getCompiler().compile(args[3], new CompilerArguments(settings)))
            .getStatements();
        int port = Integer.parseInt(args[2]);
        statements[statements.length - 1].setSubscriber(
            new Consumer(new InetSocketAddress(args[1], port)));

        DatagramChannel channel = DatagramChannel.open(StandardProtocolFamily.INET)
            .setOption(StandardSocketOptions.SO_RCVBUF, 4 << 20)
            .bind(new InetSocketAddress(args[0], port));
        EventSender sender = runtime.getEventService().getEventSender("TEMP");
        Thread receiver = new Thread(() -> receive(channel, sender));
        receiver.setDaemon(true);
        receiver.start();
        for (int c; (c = System.in.read()) >= 0; ) {
            if (c == '\n') {
                System.out.println(processed.get());
            }
        }
        System.exit(0);
    }

    private static int comma(byte[] bytes, int from) {
        while (from < bytes.length && bytes[from] != ',') {
            from++;
        }
        return from;
    }

    private static void receive(DatagramChannel channel, EventSender sender) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(2048);
        int start = "EVNT,TEMP,".length();
        try {
            for (long n = 1; ; n++) {
                channel.receive(buffer.clear());
                byte[] bytes = new byte[buffer.flip().remaining()];
                buffer.get(bytes);

                int middle = comma(bytes, start), end = comma(bytes, middle + 1);
                String celsius = new String(bytes, start, middle - start, StandardCharsets.ISO_8859_1);
                String sensor =
                    new String(bytes, middle + 1, end - middle - 1, StandardCharsets.ISO_8859_1);
                sender.sendEvent(new Object[] {Double.parseDouble(celsius), sensor, bytes});
                processed.lazySet(n);
            }
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
    }
}
