// The official Java client on its default settings: Client.java TRANSPORT URL TOKEN.

import com.microsoft.signalr.HubConnection;
import com.microsoft.signalr.HubConnectionBuilder;
import com.microsoft.signalr.TransportEnum;
import io.reactivex.rxjava3.core.Single;

public class Client {
    public static void main(String[] args) throws InterruptedException {
        HubConnection hub = HubConnectionBuilder.create(args[1])
                .withTransport(TransportEnum.valueOf(args[0]))
                .withAccessTokenProvider(Single.just(args[2]))
                .build();
        hub.on("DisconnectRequested", () -> System.out.println("told to leave"));
        hub.start().blockingAwait();
        System.out.println("result " + hub.invoke(Object.class, "GetChangesSince", 4711).blockingGet());
        Thread.currentThread().join();
    }
}
