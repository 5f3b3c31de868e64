import org.apache.storm.generated.DRPCExecutionException;
import org.apache.storm.thrift.TException;
import org.apache.storm.utils.DRPCClient;
import org.apache.storm.utils.Utils;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/**
 * Connects Storm's client to a port on loopback. For each line "FUNCTION ARGS" of its input, it
 * makes the call and prints the outcome.
 */
public final class StormClient {
    private StormClient() {}

    public static void main(String[] arguments) throws IOException, TException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        // Storm's logs must not mix with the outcomes.
        System.setOut(System.err);
        int port = Integer.parseInt(arguments[0]);
        try (var client = new DRPCClient(Utils.readDefaultConfig(), "127.0.0.1", port)) {
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                String[] call = line.split(" ", 2);
                out.println(outcome(client, call[0], call[1]));
            }
        }
    }

    private static String outcome(DRPCClient client, String function, String args) {
        try {
            return client.execute(function, args);
        } catch (DRPCExecutionException failure) {
            return failure.get_type() + ": " + failure.get_msg();
        } catch (TException failure) {
            return failure.getClass().getSimpleName();
        }
    }
}
