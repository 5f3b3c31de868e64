package leister.peers;

import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;

/**
 * Runs files of SQL on Flink in one process: {@code Jobs BACKEND SCRATCH JOB...}.
 *
 * <p>Beside each it writes JOB.out: the seconds that its last statement took if that is an INSERT,
 * and otherwise its final rows as CSV.
 */
public final class Jobs {
    private Jobs() {}

    public static void main(String[] args) throws Exception {
        for (int at = 2; at < args.length; at++) {
            // No job should pay for the garbage of the one before.
            System.gc();
            var flink = TableEnvironment.create(tuning(args[0], Path.of(args[1])));
            String[] statements = Files.readString(Path.of(args[at])).strip().split(";");
            TableResult last = null;
            for (String statement : statements) {
                last = flink.executeSql(statement);
            }
            boolean inserts = statements[statements.length - 1].contains("INSERT INTO");
            Files.writeString(Path.of(args[at] + ".out"), inserts ? seconds(last) : rows(last));
        }
        System.exit(0);
    }

    private static String seconds(TableResult insert) throws Exception {
        var result = insert.getJobClient().orElseThrow().getJobExecutionResult().get();
        return Double.toString(result.getNetRuntime() / 1e3);
    }

    private static String rows(TableResult select) {
        Map<String, Integer> copies = new HashMap<>();
        select.collect().forEachRemaining(row -> copies.merge(line(row), sign(row), Integer::sum));
        var csv = new StringBuilder(String.join(",", select.getResolvedSchema().getColumnNames()));
        csv.append('\n');
        copies.forEach((line, count) -> csv.append(line.repeat(count)));
        return csv.toString();
    }

    private static int sign(Row row) {
        return row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? 1 : -1;
    }

    private static String line(Row row) {
        var line = new StringJoiner("\",\"", "\"", "\"\n");
        for (int at = 0; at < row.getArity(); at++) {
            Object cell = row.getField(at);
            Object shown =
                    cell instanceof LocalDateTime time ? time.toInstant(ZoneOffset.UTC) : cell;
            line.add(Objects.toString(shown, "").replace("\"", "\"\""));
        }
        return line.toString();
    }

    private static Configuration tuning(String backend, Path scratch) {
        Map<String, String> options = new HashMap<>();
        options.put("parallelism.default", "2");
        options.put("execution.runtime-mode", "streaming");
        // Shorter intervals slow Flink down. A last checkpoint is always taken when the input ends.
        options.put("execution.checkpointing.interval", "5 s");
        options.put("execution.checkpointing.mode", "EXACTLY_ONCE");
        options.put("execution.checkpointing.incremental", "true");
        options.put("execution.checkpointing.dir", scratch.toUri().toString());
        options.put("state.backend.type", backend);
        options.put("taskmanager.memory.managed.size", "1 gb");
        options.put("table.exec.mini-batch.enabled", "true");
        options.put("table.exec.mini-batch.allow-latency", "2 s");
        options.put("table.exec.mini-batch.size", "50000");
        options.put("table.optimizer.agg-phase-strategy", "TWO_PHASE");
        options.put("table.optimizer.distinct-agg.split.enabled", "true");
        options.put("pipeline.object-reuse", "true");
        // A failure should end the benchmark, not slow it.
        options.put("restart-strategy.type", "none");
        // The local cluster's own ports are for this machine only.
        options.put("jobmanager.bind-host", "localhost");
        options.put("taskmanager.bind-host", "localhost");
        options.put("taskmanager.host", "localhost");
        options.put("rest.bind-address", "localhost");
        return Configuration.fromMap(options);
    }
}
