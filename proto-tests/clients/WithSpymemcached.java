import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import net.spy.memcached.CASResponse;
import net.spy.memcached.ConnectionFactoryBuilder;
import net.spy.memcached.ConnectionFactoryBuilder.Protocol;
import net.spy.memcached.MemcachedClient;
import net.spy.memcached.auth.AuthDescriptor;
import net.spy.memcached.auth.PlainCallbackHandler;

/** spymemcached in both protocols. Its binary multiget is getq, matched by opaque. */
public final class WithSpymemcached {
  private static final String HOUR = "RouterError::2015062216";
  private static final int TTL = 3600;

  public static void main(String[] args) throws Exception {
    var server = new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("SERVER_PORT")));
    String user = System.getenv("TALLYD_USER");
    // It can log in only in binary.
    for (Protocol protocol : user == null ? Protocol.values() : new Protocol[] {Protocol.BINARY}) {
      var factory = new ConnectionFactoryBuilder().setProtocol(protocol).setOpTimeout(30_000);
      if (user != null) {
        var login = new PlainCallbackHandler(user, System.getenv("TALLYD_PASSWORD"));
        factory.setAuthDescriptor(new AuthDescriptor(new String[] {"PLAIN"}, login));
      }
      var client = new MemcachedClient(factory.build(), List.of(server));
      try {
        expect(true, client.flush().get());
        writeAnHour(client);
        readTheDay(client);
        readTheLastTenAroundAGap(client);
        casAndTouch(client);
        statsAndVersion(client, server);
      } finally {
        client.shutdown();
      }
    }
    System.out.println("OK");
  }

  private static void writeAnHour(MemcachedClient client) throws Exception {
    for (long n = 1; n <= 293; n++) {
      expect(n, client.incr(HOUR + "::counter", 1, 1, TTL));
      expect(true, client.add(HOUR + "::" + n, TTL, event(n)).get());
    }
    expect(false, client.add(HOUR + "::293", TTL, "overwritten").get());
    expect(-1L, client.incr("absent", 1));
  }

  private static void readTheDay(MemcachedClient client) {
    var keys = new ArrayList<String>();
    for (int hour = 0; hour < 24; hour++) {
      keys.add(String.format("RouterError::20150622%02d::counter", hour));
    }
    expect(Map.of(HOUR + "::counter", "293"), client.getBulk(keys));
  }

  private static void readTheLastTenAroundAGap(MemcachedClient client) throws Exception {
    var events = new HashMap<String, String>();
    for (long n = 284; n <= 293; n++) {
      events.put(HOUR + "::" + n, event(n));
    }
    expect(true, client.delete(HOUR + "::290").get());
    var found = client.getBulk(events.keySet());
    events.remove(HOUR + "::290");
    expect(events, found);
  }

  private static void casAndTouch(MemcachedClient client) throws Exception {
    expect(true, client.set("cart", TTL, "empty").get());
    long cas = client.gets("cart").getCas();
    expect(CASResponse.OK, client.cas("cart", cas, "one"));
    expect(CASResponse.EXISTS, client.cas("cart", cas, "two"));
    expect(CASResponse.NOT_FOUND, client.cas("absent", cas, "two"));
    expect("one", client.get("cart"));
    expect(true, client.touch("cart", TTL).get());
    expect(false, client.touch("absent", TTL).get());
  }

  private static void statsAndVersion(MemcachedClient client, InetSocketAddress server) {
    long hits = Long.parseLong(client.getStats().get(server).get("get_hits"));
    client.get("cart");
    expect(Long.toString(hits + 1), client.getStats().get(server).get("get_hits"));
    expect(true, client.getVersions().get(server).matches("1\\.6\\.\\d+"));
  }

  private static String event(long n) {
    return "{\"n\":" + n + "}";
  }

  private static void expect(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }
}
