import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;

/** Posts each `data` argument to /v2/check as ltex-ls does. The default client adds `Upgrade: h2c`. */
public class CheckClient {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int index = 1; index < arguments.length; index++) {
            var body = "language=en-US&data=" + URLEncoder.encode(arguments[index], StandardCharsets.UTF_8);
            var request = HttpRequest.newBuilder(URI.create(arguments[0] + "/v2/check"))
                    .header("Content-Type", "application/x-www-form-urlencoded")
                    .POST(HttpRequest.BodyPublishers.ofString(body))
                    .build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
