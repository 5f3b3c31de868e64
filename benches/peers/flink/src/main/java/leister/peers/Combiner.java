package leister.peers;

import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Splits lines into words and adds them up before the exchange. */
final class Combiner extends AbstractStreamOperator<Tuple2<String, Integer>>
        implements OneInputStreamOperator<String, Tuple2<String, Integer>>, BoundedOneInput {
    private static final long serialVersionUID = 1;

    private transient WordTable pending;
    private transient StreamRecord<Tuple2<String, Integer>> reused;

    @Override
    public void open() throws Exception {
        super.open();
        pending = new WordTable();
        reused = new StreamRecord<>(new Tuple2<>());
    }

    @Override
    public void processElement(StreamRecord<String> record) {
        char[] line = record.getValue().toCharArray();
        int start = 0;
        for (int end = 0; end <= line.length; end++) {
            if (end == line.length || line[end] <= ' ') {
                if (end > start) {
                    add(line, start, end);
                }
                start = end + 1;
            }
        }
    }

    /** Nothing is held across a barrier, so the job is exactly-once without state here. */
    @Override
    public void prepareSnapshotPreBarrier(long checkpointId) {
        flush();
    }

    @Override
    public void endInput() {
        flush();
    }

    private void add(char[] line, int start, int end) {
        pending.add(line, start, end);
        if (pending.isFull()) {
            flush();
        }
    }

    private void flush() {
        pending.drain(this::emit);
    }

    private void emit(String word, int count) {
        reused.getValue().setFields(word, count);
        output.collect(reused);
    }
}
