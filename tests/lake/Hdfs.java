import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Usage: FOLDER PORT READY_PORT. An HDFS of one data node on loopback, which opens the last port once it is up. */
public class Hdfs {
    public static void main(String[] words) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        Configuration conf = new Configuration();
        conf.set("fs.defaultFS", "hdfs://127.0.0.1:" + words[1]);
        conf.set("hadoop.tmp.dir", words[0] + "/hdfs");
        conf.set("dfs.replication", "1");
        conf.set("dfs.datanode.hostname", "127.0.0.1");
        for (String server : new String[] {"namenode.http-", "datanode.", "datanode.http.", "datanode.ipc."}) {
            conf.set("dfs." + server + "address", "127.0.0.1:0");
        }
        DefaultMetricsSystem.setMiniClusterMode(true);
        NameNode.format(conf);
        NameNode.createNameNode(new String[0], conf);
        DataNode data = DataNode.createDataNode(null, conf);
        while (!data.isDatanodeFullyStarted()) {
            Thread.sleep(50);
        }
        var ready = new java.net.ServerSocket(Integer.parseInt(words[2]), 1, java.net.InetAddress.getLoopbackAddress());
        ready.accept();
    }
}
