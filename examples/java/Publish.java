// Sends a folder of JPEGs to WAT as one stream, a second apart and ending now. It needs only Apache's client:
//   java -cp 'kafka-clients.jar:slf4j-api.jar' Publish.java HOST:PORT TOPIC STREAM FOLDER

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Publish {
    public static void main(String[] arguments) throws Exception {
        String topic = arguments[1], stream = arguments[2];
        List<Path> pictures;
        try (var files = Files.list(Path.of(arguments[3]))) {
            pictures = files.filter(file -> file.toString().endsWith(".jpg")).sorted().toList();
        }
        Map<String, Object> config = Map.of("bootstrap.servers", arguments[0], "max.request.size", 4_200_000);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer())) {
            long capturedAtMs = System.currentTimeMillis() - 1000L * pictures.size();
            for (Path picture : pictures) {
                var record = new ProducerRecord<>(topic, stream, Files.readAllBytes(picture));
                record.headers().add("captured_at_ms", Long.toString(capturedAtMs += 1000).getBytes(UTF_8));
                producer.send(record).get(); // Throws if the broker does not have it.
            }
        }
        System.out.println("Sent " + pictures.size() + " frames.");
    }
}
