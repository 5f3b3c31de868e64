package leister.peers;

import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.configuration.StateBackendOptions;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;

/**
 * Word count on Flink in one process: {@code WordCount FOLDER SCRATCH TOP JOBS}.
 *
 * <p>Runs the job JOBS times, each from empty state, so that the later ones find the JVM warm.
 * Prints the TOP most frequent words, and writes the fastest job's figures to SCRATCH/job.json.
 */
public final class WordCount {
    private static final int PARALLELISM = 2;
    // Shorter intervals slow Flink down. A last checkpoint is always taken when the input ends.
    private static final Duration CHECKPOINT_INTERVAL = Duration.ofSeconds(5);

    private record Job(double seconds, double cpuSeconds, int checkpoints, String table) {
        void writeFigures(Path file) throws IOException {
            String json = "{\"seconds\": %s, \"cpu_seconds\": %s, \"checkpoints\": %s}";
            Files.writeString(file, json.formatted(seconds, cpuSeconds, checkpoints));
        }
    }

    private WordCount() {}

    public static void main(String[] args) throws Exception {
        if (args.length != 4) {
            throw new IllegalArgumentException("usage: WordCount FOLDER SCRATCH TOP JOBS");
        }
        Path input = Path.of(args[0]);
        Path scratch = Path.of(args[1]);
        int top = Integer.parseInt(args[2]);

        Job fastest = run(input, scratch, top);
        for (int left = Integer.parseInt(args[3]) - 1; left > 0; left--) {
            // No job should pay for the garbage of the one before.
            System.gc();
            Job job = run(input, scratch, top);
            if (!job.table().equals(fastest.table())) {
                throw new IllegalStateException("two runs of the job disagree");
            }
            fastest = job.seconds() < fastest.seconds() ? job : fastest;
        }
        fastest.writeFigures(scratch.resolve("job.json"));
        System.out.print(fastest.table());
    }

    private static Job run(Path input, Path scratch, int top) throws Exception {
        var flink = StreamExecutionEnvironment.createLocalEnvironment(PARALLELISM, tuning(scratch));
        var folder = new org.apache.flink.core.fs.Path(input.toUri());
        var files = FileSource.forRecordStreamFormat(new TextLineInputFormat(), folder).build();
        flink.fromSource(files, WatermarkStrategy.noWatermarks(), "lines")
                .transform("combine", Types.TUPLE(Types.STRING, Types.INT), new Combiner())
                .keyBy(partial -> partial.f0, Types.STRING)
                .transform("count", Types.VOID, new Counter(top));

        Outcome outcome = Outcome.reset();
        var submitted = flink.executeAsync("word count");
        Duration cpuBefore = cpuTime();
        long millis = submitted.getJobExecutionResult().get().getNetRuntime();
        long cpuMillis = cpuTime().minus(cpuBefore).toMillis();
        return new Job(millis / 1e3, cpuMillis / 1e3, outcome.checkpoints(), outcome.table(top));
    }

    private static Configuration tuning(Path scratch) {
        return new Configuration()
                // Batch mode takes no checkpoints.
                .set(ExecutionOptions.RUNTIME_MODE, RuntimeExecutionMode.STREAMING)
                .set(
                        CheckpointingOptions.CHECKPOINTING_CONSISTENCY_MODE,
                        CheckpointingMode.EXACTLY_ONCE)
                .set(CheckpointingOptions.CHECKPOINTING_INTERVAL, CHECKPOINT_INTERVAL)
                .set(CheckpointingOptions.CHECKPOINT_STORAGE, "filesystem")
                .set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, scratch.toUri().toString())
                .set(StateBackendOptions.STATE_BACKEND, "hashmap")
                .set(PipelineOptions.OBJECT_REUSE, true)
                .set(PipelineOptions.GENERIC_TYPES, false)
                .set(ExecutionOptions.BUFFER_TIMEOUT_ENABLED, false)
                // A failure should end the benchmark, not slow it.
                .set(RestartStrategyOptions.RESTART_STRATEGY, "none")
                // The local cluster's own ports are for this machine only.
                .set(JobManagerOptions.BIND_HOST, "localhost")
                .set(RestOptions.BIND_ADDRESS, "localhost");
    }

    private static Duration cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }
}
