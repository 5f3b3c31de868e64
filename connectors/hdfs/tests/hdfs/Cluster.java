import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Two name nodes, "a" and "b", and the data node "data", set up by the site files in a folder. It takes a command on
 * each line of its input, answers "done", and ends with the input.
 */
public final class Cluster {
    private final String folder;
    private final Map<String, NameNode> nameNodes = new HashMap<>();
    private DataNode dataNode;

    private Cluster(String folder) {
        this.folder = folder;
    }

    public static void main(String[] args) {
        DefaultMetricsSystem.setMiniClusterMode(true);
        Cluster cluster = new Cluster(args[0]);
        try {
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                cluster.obey(words[0], words[1]);
                System.out.println("done");
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private Configuration configuration(String node) {
        Configuration configuration = new HdfsConfiguration();
        configuration.addResource(new Path(folder, "core-site.xml"));
        configuration.addResource(new Path(folder, "hdfs-site.xml"));
        configuration.set("dfs.ha.namenode.id", node);
        configuration.set("dfs.namenode.name.dir", "file://" + folder + "/" + node);
        UserGroupInformation.setConfiguration(configuration);
        return configuration;
    }

    private void obey(String command, String node) throws Exception {
        switch (command) {
            case "format" -> {
                Configuration configuration = configuration("a");
                NameNode.format(configuration);
                Path copy = new Path(folder, "b");
                FileUtil.copy(new File(folder, "a"), FileSystem.getLocal(configuration).getRaw(), copy, false, configuration);
            }
            case "start" -> {
                if (node.equals("data")) {
                    dataNode = DataNode.createDataNode(new String[0], configuration(node));
                } else {
                    nameNodes.put(node, NameNode.createNameNode(new String[0], configuration(node)));
                }
            }
            case "stop" -> {
                if (node.equals("data")) {
                    dataNode.shutdown();
                } else {
                    nameNodes.remove(node).stop();
                }
            }
            case "activate" -> nameNodes.get(node).getRpcServer()
                    .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
            case "await" -> {
                NameNode nameNode = nameNodes.get(node);
                while (!dataNode.isDatanodeFullyStarted(true)
                        || nameNode.isInSafeMode()
                        || nameNode.getNamesystem().getNumLiveDataNodes() == 0) {
                    Thread.sleep(50);
                }
            }
            default -> throw new IllegalArgumentException(command);
        }
    }
}
